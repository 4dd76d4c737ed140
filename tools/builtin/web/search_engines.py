"""Searches a SearXNG server, or public engines through ddgs. Only this file uses private parts of ddgs."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from pydantic import BaseModel

from handrail.base.errors import ToolError
from handrail.base.text import clip
from handrail.tools.builtin.web.download import Unreachable
from handrail.tools.builtin.web.services import Service

_RATE_LIMIT_STATUSES = (202, 429)
"""DuckDuckGo signals its rate limit with 202."""


class Hit(BaseModel):
    url: str | None = None
    title: str | None = None
    content: str | None = None


class _Results(BaseModel):
    results: list[Hit]
    unresponsive_engines: list[list[Any]] = []


def search_searxng(query: str, address: str) -> list[Hit]:
    forbidden = "Its settings.yml has to list json under search.formats, and it may need a login."
    server = Service("The search server", "HANDRAIL_SEARCH_URL", address, "/search", forbidden)
    # To SearXNG a word that starts with one of these is a command: `!!` redirects, and `<3` sets a timeout.
    found = server.get(_Results, q=re.sub(r"(?<!\S)[!:<]+", "", query).strip(), format="json")
    if not found.results and found.unresponsive_engines:
        raise _engines_failed(": ".join(map(str, engine)) for engine in found.unresponsive_engines)
    return found.results


def search_ddgs(query: str) -> list[Hit]:
    from ddgs import DDGS
    from ddgs.exceptions import DDGSException, RatelimitException, TimeoutException

    refusals: dict[str, str] = {}

    def record_status(engine: str, request: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        response = request(*args, **kwargs)
        if (status := response.status_code) != 200:
            refusals[engine] = "rate limit" if status in _RATE_LIMIT_STATUSES else f"HTTP {status}"
        return response

    class RecordingDDGS(DDGS):
        """Records each engine's HTTP errors, which ddgs would report as an empty result."""

        def _get_engines(self, category: str, backend: str) -> list[Any]:
            engines: list[Any] = super()._get_engines(category, backend)
            for engine in engines:
                engine.http_client.request = partial(record_status, engine.name, engine.http_client.request)
            return engines

    try:
        found = RecordingDDGS().text(query, max_results=10)
    except RatelimitException:
        raise ToolError("The search engines have had too many requests (rate limit). Try again later.") from None
    except TimeoutException:
        raise ToolError("The search engines took too long to answer. Try again later.") from None
    except DDGSException as error:
        if refusals:
            raise _engines_failed(f"{engine}: {cause}" for engine, cause in sorted(refusals.items())) from None
        if str(error).startswith("No results"):
            return []
        raise Unreachable("The search engines could not be reached, or failed. Try again later.") from None
    return [Hit(url=hit.get("href"), title=hit.get("title"), content=hit.get("body")) for hit in found]


def _engines_failed(failures: Iterable[str]) -> ToolError:
    failed = clip(", ".join(failures), 200)
    return ToolError(
        f"The search found nothing, but some engines did not answer ({failed}). Try other words, or again later."
    )
