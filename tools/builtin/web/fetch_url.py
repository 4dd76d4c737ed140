import time
from typing import Annotated, NamedTuple

from pydantic import AfterValidator

from handrail.base.errors import ToolError
from handrail.base.forks import Lock
from handrail.base.settings import Settings
from handrail.base.urls import Url, parse
from handrail.tools.builtin.pages import check_page, pieces, with_footer
from handrail.tools.builtin.web.reach import Reach
from handrail.tools.definition.decorator import tool

PAGE = 8_000
"""Characters. A small model on a CPU reads that many in a minute or two."""
_BREAKS = (["\n"], [" "])  # so that no link is cut in two
_MOST_KEPT, _KEPT_SECONDS = 8, 900


class _Read(NamedTuple):
    url: Url
    pages: list[str]
    at: float


_kept: dict[tuple[object, ...], _Read] = {}
_lock = Lock()


def _needs(settings: Settings) -> str | None:
    try:
        Reach(settings.fetch_allow)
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
    read = _read(wanted, settings, fresh=page == 1)
    if not read.pages:
        return f"{read.url}\n[The page shows no text. It may need JavaScript, which fetch_url does not run.]"
    check_page(page, len(read.pages))
    return with_footer(f"{read.url}\n\n{read.pages[page - 1]}", page, len(read.pages))


def _read(url: Url, settings: Settings, *, fresh: bool) -> _Read:
    """Later pages come from the same download as the first, so that they fit together."""
    from handrail.tools.builtin.web.reading import read

    key = (url, settings.fetch_allow, settings.fetch_proxy)
    if not fresh and (kept := _kept.get(key)) and time.monotonic() < kept.at + _KEPT_SECONDS:
        return kept
    final, text = read(url, settings)
    found = _Read(final, list(filter(None, pieces(text.strip(), PAGE, _BREAKS))), time.monotonic())
    with _lock:
        _kept.pop(key, None)
        if len(found.pages) > 1:
            _kept[key] = found
        if len(_kept) > _MOST_KEPT:
            del _kept[next(iter(_kept))]
    return found
