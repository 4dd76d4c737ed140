"""Long results come in pages, which end by saying how to get the next one."""

from collections.abc import Iterator, Sequence

from handrail.base.errors import ToolError
from handrail.base.secrets import hide_known

Breaks = Sequence[Sequence[str]]
"""Where text may be cut, the strongest kind first."""
_AS_A_READER_WOULD = (("\n\n",), ("\n",), (". ", "? ", "! ", "。"), (" ", "\t", ","))


def check_page(page: int, pages: int) -> None:
    if not 1 <= page <= pages:
        raise ToolError(f"There is no page {page}. Use " + ("page 1." if pages == 1 else f"page 1 to {pages}."))


def with_footer(text: str, page: int, pages: int, *, last: int | None = None) -> str:
    """`last` is for a text that runs from `page` over several."""
    if pages == 1:
        return text
    last = last or page
    shown = f"Page {page}" if last == page else f"Pages {page} to {last}"
    more = f" For more, call again with page={last + 1}." if last < pages else ""
    return text.removesuffix("\n") + f"\n[{shown} of {pages}.{more}]"


def pieces(text: str, most: int, breaks: Breaks = _AS_A_READER_WOULD) -> Iterator[str]:
    """Split the text, each piece at the strongest break in its second half. Secrets are masked before the cuts."""
    text, start = hide_known(text), 0
    while len(text) - start > most:
        end = _last_break(text, start + most // 2, start + most, breaks)
        yield text[start:end]
        start = end
    yield text[start:]


def _last_break(text: str, start: int, end: int, breaks: Breaks) -> int:
    for marks in breaks:
        if found := [at + len(mark) for mark in marks if (at := text.rfind(mark, start, end)) >= 0]:
            return max(found)
    return end
