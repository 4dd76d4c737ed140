import re
from typing import BinaryIO

from handrail.base.errors import ToolError
from handrail.base.settings import Settings
from handrail.tools.core import RESULT_LIMIT, Effect
from handrail.tools.declare import tool
from handrail.tools.pages import check_page, with_footer
from handrail.tools.text import byte_order_mark, decode
from handrail.tools.workspace import explained, locate, needs_workspace

# Pages are counted in bytes, so that any page of a file of any size is one seek away.
_PAGE = RESULT_LIMIT * 4 // 5
_OVERHANG = RESULT_LIMIT // 10
"""How far a page may run over to finish its line."""


def _effect(path: str, settings: Settings) -> Effect:
    with explained("read", path):
        place = locate(path, settings)
        place.regular_file()
        if not place.guarded:
            return Effect(f"Read {place.name}")
        preview = f"Read {place.path} and show it to the model"
        return Effect(preview, reason=place.reason, basis=place.fingerprint(), repeatable=False)


@tool(risk="read", needs=needs_workspace, effect=_effect)
def read_file(path: str, page: int = 1, *, settings: Settings) -> str:
    """Read a text file, to show, summarise or look up what it says.

    Args:
        path: The relative path, exactly as the user wrote it.
    """
    with explained("read", path):
        place = locate(path, settings)
        size = place.regular_file().st_size
        with place.path.open("rb") as file:
            mark, encoding = byte_order_mark(file.read(4))
            pages = size // _PAGE + 1
            if pages > 1 and _start(file, pages, encoding) >= size:
                pages -= 1
            check_page(page, pages)
            start, end = _start(file, page, encoding), _start(file, page + 1, encoding)
            file.seek(start)
            decoded = decode((mark if start else b"") + file.read(end - start))
    if decoded is None:
        raise ToolError(f"{place.name} is a binary file ({size} bytes). read_file reads only text.")
    return with_footer(re.sub(r"\r\n?", "\n", decoded.text), page, pages) or f"[{place.name} is empty.]"


def _start(file: BinaryIO, page: int, encoding: str) -> int:
    """Where a page starts: at a new line if one is near, and never inside a character."""
    if page == 1:
        return 0
    offset = file.seek((page - 1) * _PAGE)
    data, newline = file.read(_OVERHANG), "\n".encode(encoding)
    width = len(newline)
    for index in range(0, len(data), width):
        if data.startswith(newline, index):
            return offset + index + width
    for index in range(0, 4, width):
        if data[index : index + 4].decode(encoding, "replace")[:1] != "\ufffd":
            return offset + index
    return offset
