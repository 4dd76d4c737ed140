from typing import Any, BinaryIO

from handrail.base.images import image
from handrail.base.settings import Settings
from handrail.tools.builtin.documents.eml import is_mail, mail_pages
from handrail.tools.builtin.documents.formats import NoDocument, document_pages, is_document, read_bytes
from handrail.tools.builtin.documents.paging import show_document
from handrail.tools.builtin.documents.pictures import open_picture
from handrail.tools.builtin.documents.plain import PlainText
from handrail.tools.builtin.files.workspace import locate, needs_workspace, translate_os_errors
from handrail.tools.builtin.pages import check_page, with_footer
from handrail.tools.definition.decorator import tool
from handrail.tools.definition.tool import Effect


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
        place.regular_file()
        with place.path.open("rb") as file:
            if is_mail(place.name) or is_document(file, place.name):
                read = mail_pages if is_mail(place.name) else document_pages
                return show_document(read_bytes(file, place.name), place.name, page, read)
            plain = PlainText(file)
            check_page(page, plain.pages)
            if (text := plain.page(page)) is None:
                return _picture(file, place.name)
    return with_footer(text, page, plain.pages) or f"[{place.name} is empty.]"


def _picture(file: BinaryIO, name: str) -> list[Any]:
    if (picture := open_picture(file, name)) is None:
        raise NoDocument(name)
    return [f"{name} is a picture.", image(picture)]
