"""The text of a PDF, through PDFium."""

import math
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from ctypes import c_float, c_uint
from typing import Any

from handrail.base.errors import ToolError
from handrail.tools.documents.limits import check_length, too_large

MOST_PAGES = 20_000
_PATIENCE = 45
_SMALLEST_POINTS = 2
_WHITE = 250
_MOST_COMPARISONS = 1_000_000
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
                raise too_large(name, f"{MOST_PAGES:,} pages")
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
    with closing(document[number]) as page:
        _drop_unseen(page)
        with closing(page.get_textpage()) as characters:
            text: str = characters.get_text_range()
    return re.sub(r"\r\n?", "\n", _DIVISION.sub("", text)).strip()


def _drop_unseen(page: Any) -> None:
    """Text that is off the page, tiny, or white on bare paper. The unpainted text over a scan stays."""
    from pypdfium2 import raw

    paper, painted, white = page.get_bbox(), [], []
    red, green, blue, alpha, size = c_uint(), c_uint(), c_uint(), c_uint(), c_float()
    for item in page.get_objects(max_depth=1):
        box = item.get_bounds()
        if item.type != raw.FPDF_PAGEOBJ_TEXT:
            painted.append(box)
            continue
        raw.FPDFTextObj_GetFontSize(item, size)
        matrix = item.get_matrix()
        if abs(size.value) * math.hypot(matrix.c, matrix.d) < _SMALLEST_POINTS or not _overlap(box, paper):
            raw.FPDFPageObj_SetIsActive(item, False)
        elif raw.FPDFPageObj_GetFillColor(item, red, green, blue, alpha) and (
            min(red.value, green.value, blue.value) >= _WHITE or not alpha.value
        ):
            white.append((item, box))
    for item, box in white if len(white) * len(painted) <= _MOST_COMPARISONS else ():
        if not any(_overlap(box, other) for other in painted):
            raw.FPDFPageObj_SetIsActive(item, False)


def _overlap(one: Sequence[float], other: Sequence[float]) -> bool:
    return one[0] <= other[2] and other[0] <= one[2] and one[1] <= other[3] and other[1] <= one[3]
