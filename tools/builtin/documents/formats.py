"""Detects a document's format by its content, since extensions are often wrong, and returns its pages."""

import os
from io import BytesIO
from typing import BinaryIO
from zipfile import ZipFile

from handrail.base.errors import ToolError
from handrail.base.text import well_formed
from handrail.tools.builtin.documents.excel import excel_pages
from handrail.tools.builtin.documents.limits import MAX_FILE_BYTES, PAGE_SIZE, too_large
from handrail.tools.builtin.documents.pdf import pdf_pages
from handrail.tools.builtin.documents.word import BODY, word_text
from handrail.tools.builtin.pages import split_text

_ZIP = b"PK\3\4"
_OLD_OFFICE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_OFFICE_NAMES = (".docx", ".docm", ".xlsx", ".xlsm")
_MAX_COMPRESSION_RATIO = 500
"""Real files shrink to a fiftieth at most, and a zip bomb to a thousandth."""
_CONVERT_HINT = "Ask for a copy saved as PDF, .docx or .xlsx."


class NoDocument(ToolError):
    """The file is of no kind that holds text, as opposed to a document that cannot be read."""

    def __init__(self, name: str) -> None:
        super().__init__(f"{name} is a binary file. read_file reads text, PDF, Word, Excel and pictures.")


def is_document(file: BinaryIO, name: str) -> bool:
    """Whether a file that was just opened is one for `document_pages`. If not, it may be plain text."""
    head = file.read(1024)
    is_pdf = head.lstrip().startswith(b"%PDF-") or (b"%PDF-" in head and name.lower().endswith(".pdf"))
    return is_pdf or head.startswith((_ZIP, _OLD_OFFICE))


def document_pages(file: BinaryIO, name: str) -> list[str]:
    """The pages of a PDF, Word or Excel file."""
    file.seek(0)
    head = file.read(len(_OLD_OFFICE))
    if file.seek(0, os.SEEK_END) > MAX_FILE_BYTES:
        raise too_large(name, f"{MAX_FILE_BYTES // 10**6} MB")
    file.seek(0)
    if head.startswith(_OLD_OFFICE):
        raise _ole_error(file.read(), name)
    pages = _office_pages(file, name) if head.startswith(_ZIP) else _split_long_pages(pdf_pages(file.read(), name))
    return [well_formed(page) for page in pages] or [""]


def _ole_error(data: bytes, name: str) -> ToolError:
    """Return the error for an OLE container, which holds an old Office format or an encrypted file."""
    if "EncryptedPackage".encode("utf-16-le") in data:
        return ToolError(f"{name} is protected by a password. Ask for a copy without one.")
    return ToolError(f"{name} is in an old Office format, such as .doc or .xls, which cannot be read. {_CONVERT_HINT}")


def _office_pages(file: BinaryIO, name: str) -> list[str]:
    damaged = ToolError(f"{name} is damaged or incomplete. Ask for another copy.")
    try:
        names = ZipFile(file).namelist()
    except Exception:
        raise (damaged if name.lower().endswith(_OFFICE_NAMES) else NoDocument(name)) from None
    is_word = any(map(BODY.fullmatch, names))
    if not is_word and "xl/workbook.xml" not in names:
        if {"[Content_Types].xml", "content.xml"}.isdisjoint(names):
            raise NoDocument(name)
        raise ToolError(f"{name} is in an office format that cannot be read. {_CONVERT_HINT}")
    file.seek(0)
    data = file.read()
    try:
        with ZipFile(BytesIO(data)) as archive:
            _check_size(archive, name)
            return list(split_text(word_text(archive, name), PAGE_SIZE)) if is_word else excel_pages(data, name)
    except ToolError:
        raise
    except Exception:  # zipfile, zlib, the XML parser and openpyxl raise a dozen kinds for a damaged file
        raise damaged from None


def _check_size(archive: ZipFile, name: str) -> None:
    """Refuse a zip bomb by the sizes that the archive declares. `zipfile` never reads past those."""
    members = archive.infolist()
    if sum(member.file_size for member in members) > MAX_FILE_BYTES:
        raise too_large(name, f"{MAX_FILE_BYTES // 10**6} MB when unpacked")
    for member in members:
        if (
            member.file_size > max(member.compress_size * _MAX_COMPRESSION_RATIO, 10**7)
            and "/media/" not in member.filename
        ):
            raise ToolError(f"{name} unpacks to hundreds of times its size, as no real document does. It is not read.")


def _split_long_pages(pages: list[str]) -> list[str]:
    """Move the overflow of long pages to the end, so that each page keeps its number in the PDF."""
    fitted, overflow = [], list[str]()
    for number, page in enumerate(pages, 1):
        first, *rest = split_text(page, PAGE_SIZE)
        fitted.append(f"{first}\n[Continued on page {len(pages) + len(overflow) + 1}.]" if rest else first)
        overflow += [f"[Page {number}, continued.]\n{piece}" for piece in rest]
    return fitted + overflow
