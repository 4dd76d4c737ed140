"""Long results come in pages, which end by saying how to get the next one."""

from handrail.base.errors import ToolError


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
