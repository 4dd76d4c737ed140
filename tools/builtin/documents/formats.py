"""Detects a document's format by its content, since extensions are often wrong, and returns its pages."""

import os
from io import BytesIO
from typing import BinaryIO
from zipfile import ZipFile

from handrail.base.errors import ToolError
from handrail.base.text import well_formed
from handrail.tools.builtin.documents.excel import excel_sheets
from handrail.tools.builtin.documents.excel_97 import NoWorkbook, xls_pages
from handrail.tools.builtin.documents.limits import MAX_FILE_BYTES, PAGE_SIZE, damaged, needs_password, too_large
from handrail.tools.builtin.documents.package import Package, tag
from handrail.tools.builtin.documents.page import Page
from handrail.tools.builtin.documents.pdf import PdfText, pdf_pages, read_pdf
from handrail.tools.builtin.documents.plain import PlainText
from handrail.tools.builtin.documents.sheets import sheet_pages
from handrail.tools.builtin.documents.word import word_text
from handrail.tools.builtin.pages import split_text

READER_VERSION = 3
"""Increment this when files read differently, so that the search index reads them again."""
_HEAD_BYTES = 1024
_ZIP = b"PK\3\4"
_OLD_OFFICE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_OFFICE_NAMES = (".docx", ".docm", ".xlsx", ".xlsm")
_CONVERT_HINT = "Ask for a copy saved as PDF, .docx or .xlsx."


class NoDocument(ToolError):
    """The file is of no kind that holds text, as opposed to a document that cannot be read."""

    def __init__(self, name: str) -> None:
        super().__init__(f"{name} is a binary file. read_file reads text, PDF, Word, Excel and pictures.")


def is_document(file: BinaryIO, name: str) -> bool:
    """Whether a file that was just opened is a PDF or an office file. If not, it may be plain text."""
    head = file.read(_HEAD_BYTES)
    return _is_pdf(head, name) or head.startswith((_ZIP, _OLD_OFFICE))


def _is_pdf(head: bytes, name: str) -> bool:
    if head.startswith((_ZIP, _OLD_OFFICE)):
        return False
    return head.lstrip().startswith(b"%PDF-") or (b"%PDF-" in head and name.lower().endswith(".pdf"))


def read_document(data: bytes, name: str) -> list[Page]:
    """Return the pages of a text, PDF, Word or Excel file, at least one. `name` is what errors call it.

    Raises `NoDocument` for another kind of file, such as a picture, and `ToolError` if it cannot be read.
    """
    _check_size(len(data), name)
    if not is_document(BytesIO(data), name):
        pages = _plain_pages(data, name)
    elif data.startswith(_OLD_OFFICE):
        pages = _old_office_pages(data, name)
    elif data.startswith(_ZIP):
        pages = _office_pages(data, name)
    else:
        pages = list(map(Page, _split_long_pages(pdf_pages(data, name))))
    return [Page(*map(well_formed, page)) for page in pages] or [Page("")]


def read_bytes(file: BinaryIO, name: str) -> bytes:
    """Return a file's content for `read_document`. One that is too large is refused unread."""
    _check_size(file.seek(0, os.SEEK_END), name)
    file.seek(0)
    return file.read()


def document_pages(data: bytes, name: str) -> list[str]:
    """Return the text of each page."""
    return [page.text for page in read_document(data, name)]


def pdf_excerpt(data: bytes, name: str, first: int) -> PdfText | None:
    """Return enough of a PDF's pages from `first` on to fill a result, as `read_document` gives them.

    Return None for another format, and where the rest of the file matters: to tell a scan from a few empty pages,
    and to number the extra pages that an overfull page continues on.
    """
    if first < 1 or not _is_pdf(data[:_HEAD_BYTES], name):
        return None
    pages, page_count = read_pdf(data, name, first, PAGE_SIZE)
    pieces = [list(split_text(page, PAGE_SIZE)) for page in pages]
    if not any(pages) or any(len(each) > 1 for each in pieces):
        return None
    return PdfText([well_formed(text) for [text] in pieces], page_count)


def _check_size(size: int, name: str) -> None:
    if size > MAX_FILE_BYTES:
        raise too_large(name, f"{MAX_FILE_BYTES // 10**6} MB")


def _plain_pages(data: bytes, name: str) -> list[Page]:
    plain = PlainText(BytesIO(data))
    if (first := plain.page(1)) is None:
        raise NoDocument(name)
    return [Page(first), *(Page(plain.page(number) or "") for number in range(2, plain.pages + 1))]


def _old_office_pages(data: bytes, name: str) -> list[Page]:
    """Read an OLE container, which holds an old Office format or an encrypted file."""
    if "EncryptedPackage".encode("utf-16-le") in data:
        raise needs_password(name)
    try:
        return xls_pages(data, name)
    except NoWorkbook:
        message = f"{name} is damaged, or in an old Office format that cannot be read, such as .doc. {_CONVERT_HINT}"
        raise ToolError(message) from None


def _office_pages(data: bytes, name: str) -> list[Page]:
    try:
        package = Package(ZipFile(BytesIO(data)), name)
    except Exception:
        raise (damaged(name) if name.lower().endswith(_OFFICE_NAMES) else NoDocument(name)) from None
    try:
        return _package_pages(package, name)
    except ToolError:
        raise
    except Exception:  # zipfile, zlib and the XML parser raise a dozen kinds for a damaged file
        raise damaged(name) from None


def _package_pages(package: Package, name: str) -> list[Page]:
    main = package.main_part()
    if not main and "[Content_Types].xml" not in package and "content.xml" not in package:
        raise NoDocument(name)
    package.check_size()
    if main and not main.endswith(".bin"):
        root = package.xml(main)
        if tag(root) == "document":
            return list(map(Page, split_text(word_text(package, main, root), PAGE_SIZE)))
        if tag(root) == "workbook":
            return sheet_pages(excel_sheets(package, main, root), name)
    raise ToolError(f"{name} is in an office format that cannot be read. {_CONVERT_HINT}")


def _split_long_pages(pages: list[str]) -> list[str]:
    """Move the overflow of long pages to the end, so that each page keeps its number in the PDF."""
    fitted, overflow = [], list[str]()
    for number, page in enumerate(pages, 1):
        first, *rest = split_text(page, PAGE_SIZE)
        fitted.append(f"{first}\n[Continued on page {len(pages) + len(overflow) + 1}.]" if rest else first)
        overflow += [f"[Page {number}, continued.]\n{piece}" for piece in rest]
    return fitted + overflow
