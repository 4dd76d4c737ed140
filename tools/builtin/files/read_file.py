from functools import lru_cache
from typing import Any, BinaryIO

from handrail.base.images import image
from handrail.base.settings import Settings
from handrail.tools.builtin.documents.eml import is_mail, mail_pages
from handrail.tools.builtin.documents.formats import NoDocument, document_pages, is_document, read_bytes
from handrail.tools.builtin.documents.limits import PAGE_SIZE
from handrail.tools.builtin.documents.pictures import open_picture
from handrail.tools.builtin.documents.plain import PlainText
from handrail.tools.builtin.files.workspace import Place, locate, needs_workspace, stamp, translate_os_errors
from handrail.tools.builtin.pages import check_page, with_footer
from handrail.tools.definition.decorator import tool
from handrail.tools.definition.tool import Effect

_NO_TEXT = "[No text on this page. It may be a scan or a picture.]"


def _effect(path: str, settings: Settings) -> Effect:
    with translate_os_errors("read", path):
        place = locate(path, settings)
        place.regular_file()
        if not place.guarded:
            return Effect(f"Read {place.name}")
        preview = f"Read {place.path} and show it to the model"
        return Effect(preview, reason=place.reason, basis=place.fingerprint(), repeatable=False)


@tool(risk="read", needs=needs_workspace, effect=_effect, timeout=120)
def read_file(path: str, page: int = 1, *, settings: Settings) -> str | list[Any]:
    """Read a text, PDF, Word or Excel file, to show, summarise or look up what it says.

    Args:
        path: The relative path, exactly as the user wrote it.
    """
    with translate_os_errors("read", path):
        place = locate(path, settings)
        version = stamp(place.regular_file())
        with place.path.open("rb") as file:
            if is_mail(place.name) or is_document(file, place.name):
                pages = _cached_pages(place, version)
                check_page(page, len(pages))
                return join_pages(page, pages) if any(pages) else f"[{place.name} has no text.]"
            plain = PlainText(file)
            check_page(page, plain.pages)
            if (text := plain.page(page)) is None:
                return _picture(file, place.name)
    return with_footer(text, page, plain.pages) or f"[{place.name} is empty.]"


@lru_cache(4)
def _cached_pages(place: Place, version: str) -> list[str]:
    """Return a document's pages, cached for the call that asks for the next one. `version` is only a cache key."""
    with place.path.open("rb") as file:
        if is_mail(place.name):
            return mail_pages(read_bytes(file, place.name), place.name)
        return document_pages(file, place.name)


def join_pages(first: int, pages: list[str]) -> str:
    """Join as many pages from `first` on as fit in a result, since a small model seldom asks for more."""
    if len(pages) == 1:
        return pages[0]
    shown: list[str] = []
    room = PAGE_SIZE
    for number, text in enumerate(pages[first - 1 :], first):
        marked = f"[Page {number}]\n{text.rstrip() or _NO_TEXT}"
        if (room := room - len(marked) - 2) < 0 and shown:
            break
        shown.append(marked)
    return with_footer("\n\n".join(shown), first, len(pages), last=first + len(shown) - 1)


def _picture(file: BinaryIO, name: str) -> list[Any]:
    if (picture := open_picture(file, name)) is None:
        raise NoDocument(name)
    return [f"{name} is a picture.", image(picture)]
