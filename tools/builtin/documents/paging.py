"""Shows a document from one page on, as much of it as fits in a tool's result."""

import hashlib
from collections.abc import Callable
from functools import lru_cache

from handrail.tools.builtin.documents.formats import document_pages, pdf_excerpt
from handrail.tools.builtin.documents.limits import PAGE_SIZE
from handrail.tools.builtin.pages import check_page, with_footer

Reader = Callable[[bytes, str], list[str]]
"""Takes a file's content and name, and returns the text of each page."""

_NO_TEXT = "[No text on this page. It may be a scan or a picture.]"


def show_document(data: bytes, name: str, page: int, read: Reader = document_pages) -> str:
    """Of a PDF, only the shown pages are read if that is enough. Anything else is read whole, and cached."""
    pages = _cached_pages(hashlib.sha256(data).digest(), read)
    if not pages:
        if read is document_pages and (excerpt := pdf_excerpt(data, name, page)):
            return _join(excerpt.pages, page, excerpt.page_count)
        pages[:] = read(data, name)
    return show_pages(pages, name, page)


def show_pages(pages: list[str], name: str, page: int) -> str:
    check_page(page, len(pages))
    return _join(pages[page - 1 :], page, len(pages)) if any(pages) else f"[{name} has no text.]"


@lru_cache(4)
def _cached_pages(digest: bytes, read: Reader) -> list[str]:
    """Return the list that holds a document's pages for the next call. It is empty until the caller fills it."""
    return []


def _join(pages: list[str], first: int, page_count: int) -> str:
    """Join as many of the pages as fit, since a small model seldom asks for more. `first` is the first one's number."""
    if page_count == 1:
        return pages[0]
    shown: list[str] = []
    room = PAGE_SIZE
    for number, text in enumerate(pages, first):
        marked = f"[Page {number}]\n{text.rstrip() or _NO_TEXT}"
        if (room := room - len(marked) - 2) < 0 and shown:
            break
        shown.append(marked)
    return with_footer("\n\n".join(shown), first, page_count, last=first + len(shown) - 1)
