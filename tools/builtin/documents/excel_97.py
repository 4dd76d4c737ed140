"""The sheets of an .xls file, the format of Excel 97 to 2003, which many banks and shops still export."""

from collections.abc import Iterator
from contextlib import closing
from itertools import pairwise
from typing import Any

from handrail.tools.builtin.documents.excel_values import Font, Style, builtin_format, format_number, format_text
from handrail.tools.builtin.documents.limits import check_length, needs_password
from handrail.tools.builtin.documents.notation import Script
from handrail.tools.builtin.documents.page import Page
from handrail.tools.builtin.documents.sheets import Row, Sheet, sheet_pages
from handrail.tools.builtin.documents.worker import run_reader

_SCRIPTS: dict[int, Script] = {1: "superscript", 2: "subscript"}


class NoWorkbook(Exception):
    """The container holds something else, such as a .doc file, or it is damaged."""


def xls_pages(data: bytes, name: str) -> list[Page]:
    with closing(run_reader("xlrd_reader", data, name)) as replies:
        book = next(replies)
        if "error" in book:
            raise needs_password(name) if book["error"] == "password" else NoWorkbook
        return sheet_pages(_sheets(book, replies, name), name)


def _sheets(book: dict[str, Any], replies: Iterator[Any], name: str) -> list[Sheet]:
    fonts = {
        index: Font(font, _SCRIPTS.get(escapement, "baseline"), struck)
        for index, (font, escapement, struck) in enumerate(book["fonts"])
    }
    styles = {
        index: Style(code or builtin_format(key), fonts.get(font, Font()))
        for index, (key, code, font) in enumerate(book["styles"])
    }

    def cell(value: str | float, style_index: int, runs: list[list[int]]) -> str:
        style = styles.get(style_index, Style())
        if not isinstance(value, str):
            return format_text(format_number(value, style.number_format, since_1904=book["since_1904"]), style.font)
        bounds = pairwise([[0, -1], *runs, [len(value), -1]])
        return format_text([(value[start:end], fonts.get(font)) for (start, font), (end, _) in bounds], style.font)

    sheets: list[Sheet] = []
    rows: list[Row] = []
    length = 0
    for reply in replies:
        if "title" in reply:
            sheets.append(Sheet(reply["title"], reply["hidden"], rows := []))
        for hidden, cells in reply.get("rows", ()):
            rows.append(Row([cell(*each) for each in cells], hidden))
            check_length(length := length + sum(len(text) + 1 for text in rows[-1].cells), name)
    return sheets
