"""Splits long results into pages, each with a footer that says how to get the next."""

from collections.abc import Iterator, Sequence

from handrail.base.errors import ToolError
from handrail.base.secrets import hide_known

Separators = Sequence[Sequence[str]]
"""Groups of separators at which text may be split, the preferred group first."""
_DEFAULT_SEPARATORS = (("\n\n",), ("\n",), (". ", "? ", "! ", "。"), (" ", "\t", ","))


def check_page(page: int, pages: int) -> None:
    if not 1 <= page <= pages:
        raise ToolError(f"There is no page {page}. Use " + ("page 1." if pages == 1 else f"page 1 to {pages}."))


def with_footer(text: str, page: int, pages: int, *, last: int | None = None) -> str:
    """Append the page number and how to get more. Pass `last` if the text covers `page` to `last`."""
    if pages == 1:
        return text
    last = last or page
    shown = f"Page {page}" if last == page else f"Pages {page} to {last}"
    more = f" For more, call again with page={last + 1}." if last < pages else ""
    return text.removesuffix("\n") + f"\n[{shown} of {pages}.{more}]"


def split_text(text: str, max_chars: int, separators: Separators = _DEFAULT_SEPARATORS) -> Iterator[str]:
    """Split into chunks, each at the best separator in its second half. Masks secrets first, so none is cut in two."""
    text, start = hide_known(text), 0
    while len(text) - start > max_chars:
        end = _split_position(text, start + max_chars // 2, start + max_chars, separators)
        yield text[start:end]
        start = end
    yield text[start:]


def _split_position(text: str, start: int, end: int, separators: Separators) -> int:
    for marks in separators:
        if found := [at + len(mark) for mark in marks if (at := text.rfind(mark, start, end)) >= 0]:
            return max(found)
    return end
