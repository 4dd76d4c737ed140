"""The text of a PDF, through PDFium."""

import re
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from handrail.base.errors import ToolError
from handrail.tools.documents.limits import check_length

MOST_PAGES = 20_000
_PATIENCE = 45
# PDFium is not thread-safe, even across documents. Each page takes the lock anew, so a long PDF holds up no other.
_lock = threading.Lock()
# PDFium joins a word that a line end divided, and leaves one of these marks in it.
_DIVISION = re.compile("[\x02\xad\ufffe]")


def pdf_text(data: bytes, name: str = "The PDF") -> str:
    return "\n\n".join(filter(None, pdf_pages(data, name)))


def pdf_pages(data: bytes, name: str = "The PDF") -> list[str]:
    """The text of each page. Raises `ToolError` if the PDF is locked or damaged, or has no text at all."""
    import pypdfium2

    pages, length = [], 0
    try:
        with _opened(data) as (document, count):
            if count > MOST_PAGES:
                raise ToolError(f"{name} has more than {MOST_PAGES:,} pages. Ask for a part of it.")
            for number in range(count):
                with _turn():
                    pages.append(_text(document, number))
                check_length(length := length + len(pages[-1]), name)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY):
            raise ToolError(f"{name} is protected by a password. Ask for a copy without one.") from None
        raise ToolError(f"{name} is a damaged or incomplete PDF. Ask for another copy.") from None
    if not length:
        raise ToolError(f"{name} has no text: it is probably a scan. Ask for a copy with text recognition (OCR).")
    return pages


@contextmanager
def _turn() -> Iterator[None]:
    if not _lock.acquire(timeout=_PATIENCE):
        raise TimeoutError("another PDF keeps the reader busy")
    try:
        yield
    finally:
        _lock.release()


@contextmanager
def _opened(data: bytes) -> Iterator[tuple[Any, int]]:
    """All is closed by hand, because the garbage collector would call PDFium without the lock."""
    import pypdfium2

    with _turn():
        document = pypdfium2.PdfDocument(data)
    try:
        with _turn():
            if document.get_formtype() == pypdfium2.raw.FORMTYPE_ACRO_FORM:
                document.init_forms()
            count = len(document)
        yield document, count
    finally:
        with _lock:
            document.close()


def _text(document: Any, number: int) -> str:
    if document.formenv:  # what was typed into a form is no part of the page until it is flattened
        with closing(document[number]) as page:
            page.flatten()
    with closing(document[number]) as page, closing(page.get_textpage()) as characters:
        text: str = characters.get_text_range()
    return re.sub(r"\r\n?", "\n", _DIVISION.sub("", text)).strip()
