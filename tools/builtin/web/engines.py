"""The two ways to search: public engines through ddgs, or a SearXNG server."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from pydantic import BaseModel

from handrail.base.errors import ToolError
from handrail.base.text import clip
from handrail.tools.builtin.web.download import Unreachable
from handrail.tools.builtin.web.services import Service

_LIMITED = (202, 429)
"""The first is how DuckDuckGo says it."""


class Hit(BaseModel):
    url: str | None = None
    title: str | None = None
    content: str | None = None


class _Results(BaseModel):
    results: list[Hit]
    unresponsive_engines: list[list[Any]] = []


def from_searxng(query: str, address: str) -> list[Hit]:
    forbidden = "Its settings.yml has to list json under search.formats, and it may need a login."
    server = Service("The search server", "HANDRAIL_SEARCH_URL", address, "/search", forbidden)
    # To SearXNG a word that starts with one of these is a command: `!!` redirects, and `<3` sets a timeout.
    found = server.ask(_Results, q=re.sub(r"(?<!\S)[!:<]+", "", query).strip(), format="json")
    if not found.results and found.unresponsive_engines:
        raise _incomplete(": ".join(map(str, engine)) for engine in found.unresponsive_engines)
    return found.results


def from_public_engines(query: str) -> list[Hit]:
    from ddgs import DDGS
    from ddgs.exceptions import DDGSException, RatelimitException, TimeoutException

    refusals: dict[str, str] = {}

    class Watched(DDGS):
        """ddgs takes an engine's refusal for an empty page, so each status is noted on its way."""

        def _get_engines(self, category: str, backend: str) -> list[Any]:
            engines: list[Any] = super()._get_engines(category, backend)
            for engine in engines:
                engine.http_client.request = partial(_noting, refusals, engine.name, engine.http_client.request)
            return engines

    try:
        found = Watched().text(query, max_results=10)
    except RatelimitException:
        raise ToolError("The search engines have had too many requests (rate limit). Try again later.") from None
    except TimeoutException:
        raise ToolError("The search engines took too long to answer. Try again later.") from None
    except DDGSException as error:
        if refusals:
            raise _incomplete(f"{engine}: {cause}" for engine, cause in sorted(refusals.items())) from None
        if str(error).startswith("No results"):
            return []
        raise Unreachable("The search engines could not be reached, or failed. Try again later.") from None
    return [Hit(url=hit.get("href"), title=hit.get("title"), content=hit.get("body")) for hit in found]


def _noting(refusals: dict[str, str], engine: str, request: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    response = request(*args, **kwargs)
    if (status := response.status_code) != 200:
        refusals[engine] = "rate limit" if status in _LIMITED else f"HTTP {status}"
    return response


def _incomplete(failures: Iterable[str]) -> ToolError:
    failed = clip(", ".join(failures), 200)
    return ToolError(
        f"The search found nothing, but some engines did not answer ({failed}). Try other words, or again later."
    )
