import time
from typing import Annotated, NamedTuple

from pydantic import AfterValidator

from handrail.base.errors import ToolError
from handrail.base.forks import Lock
from handrail.base.settings import Settings
from handrail.base.urls import Url, parse
from handrail.tools.builtin.pages import check_page, split_text, with_footer
from handrail.tools.builtin.web.address_policy import AddressPolicy
from handrail.tools.definition.decorator import tool
from handrail.tools.definition.tool import PrivateText

PAGE_CHARS = 8_000
"""Characters per page. A small model on a CPU reads that many in a minute or two."""
_SEPARATORS = (["\n"], [" "])  # so that no link is cut in two
_CACHE_SIZE, _CACHE_SECONDS = 8, 900


class _Document(NamedTuple):
    url: Url
    pages: list[str]
    private: bool
    fetched_at: float


_cache: dict[tuple[object, ...], _Document] = {}
_lock = Lock()


def _needs(settings: Settings) -> str | None:
    try:
        AddressPolicy(settings.fetch_allow)
    except ValueError as error:
        return f"Correct HANDRAIL_FETCH_ALLOW: {error}."
    return None


@tool(risk="read", targets=["url"], outbound="address", public=True, needs=_needs, timeout=120)
def fetch_url(
    url: Annotated[str, AfterValidator(lambda url: str(parse(url)))], page: int = 1, *, settings: Settings
) -> str:
    """Open a URL or link (http, https) and read the page.

    Args:
        url: The address, exactly as it was given.
    """
    try:
        wanted = parse(url)._replace(fragment="")
    except ValueError as error:
        raise ToolError(f"That address is refused: {error}.") from None
    document = _load(wanted, settings, fresh=page == 1)
    if not document.pages:
        return f"{document.url}\n[The page shows no text. It may need JavaScript, which fetch_url does not run.]"
    check_page(page, len(document.pages))
    text = with_footer(f"{document.url}\n\n{document.pages[page - 1]}", page, len(document.pages))
    return PrivateText(text) if document.private else text


def _load(url: Url, settings: Settings, *, fresh: bool) -> _Document:
    """Download and paginate. Later pages come from a cache, so that they belong to the same version as page 1."""
    from handrail.tools.builtin.web.page_reader import read_page

    key = (url, settings.fetch_allow, settings.fetch_proxy)
    if not fresh and (cached := _cache.get(key)) and time.monotonic() < cached.fetched_at + _CACHE_SECONDS:
        return cached
    final, text, private = read_page(url, settings)
    pages = list(filter(None, split_text(text.strip(), PAGE_CHARS, _SEPARATORS)))
    found = _Document(final, pages, private, time.monotonic())
    with _lock:
        _cache.pop(key, None)
        if len(found.pages) > 1:
            _cache[key] = found
        if len(_cache) > _CACHE_SIZE:
            del _cache[next(iter(_cache))]
    return found
