"""The text of a PDF. The worker finds where each word stands, and `pdf_layout` puts the words in order."""

from contextlib import closing
from time import monotonic
from typing import NamedTuple

from handrail.base.errors import ToolError
from handrail.tools.builtin.documents import limits
from handrail.tools.builtin.documents.limits import check_length, needs_password, too_large, too_slow
from handrail.tools.builtin.documents.pdf_layout import page_text
from handrail.tools.builtin.documents.pdf_lines import Rule, Span
from handrail.tools.builtin.documents.worker import run_reader

MAX_PAGES = 20_000


class PdfText(NamedTuple):
    pages: list[str]
    page_count: int
    """Of the whole file."""


def pdf_text(data: bytes, name: str = "The PDF") -> str:
    return "\n\n".join(filter(None, pdf_pages(data, name)))


def pdf_pages(data: bytes, name: str = "The PDF") -> list[str]:
    """The text of each page. Raises `ToolError` if the PDF is locked, damaged or too large, or has no text at all."""
    pages = read_pdf(data, name).pages
    if not any(pages):
        raise ToolError(f"{name} has no text: it is probably a scan. Ask for a copy with text recognition (OCR).")
    return pages


def read_pdf(data: bytes, name: str, first: int = 1, enough: int | None = None) -> PdfText:
    """Read from page `first` to the end, or until the pages have `enough` characters."""
    pages, page_count, length, deadline = [], 0, 0, monotonic() + limits.TIMEOUT

    def check_time() -> None:
        if monotonic() > deadline:
            raise too_slow(name)

    with closing(run_reader("pdfium_reader", data, name, max_pages=MAX_PAGES, first=first, enough=enough)) as replies:
        for reply in replies:
            if "error" in reply:
                raise {
                    "password": needs_password(name),
                    "damaged": ToolError(f"{name} is a damaged or incomplete PDF. Ask for another copy."),
                    "pages": too_large(name, f"{MAX_PAGES:,} pages"),
                }[reply["error"]]
            texts = (
                page_text(
                    [Span(*span) for span in layer["spans"]], [Rule(*rule) for rule in layer["rules"]], check_time
                )
                for layer in reply["layers"]
            )
            pages.append("\n".join(filter(None, texts)))
            page_count = reply["page_count"]
            check_length(length := length + len(pages[-1]), name)
    return PdfText(pages, page_count)
