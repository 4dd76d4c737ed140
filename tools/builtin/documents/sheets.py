"""Lays out the rows of a spreadsheet as pages."""

from collections.abc import Iterable, Iterator
from time import monotonic
from typing import NamedTuple

from handrail.base.text import clip
from handrail.tools.builtin.documents import limits
from handrail.tools.builtin.documents.limits import PAGE_SIZE, check_length, too_large, too_slow
from handrail.tools.builtin.documents.notation import table_row
from handrail.tools.builtin.documents.page import Page
from handrail.tools.builtin.pages import split_text

MAX_CELLS = 20_000_000
"""Includes the empty cells before a row's last filled one."""
_MAX_HEADER_LENGTH = 1_500


class Row(NamedTuple):
    cells: list[str]
    hidden: bool = False


class Sheet(NamedTuple):
    title: str
    hidden: bool
    rows: Iterable[Row]


def sheet_pages(sheets: Iterable[Sheet], name: str) -> list[Page]:
    """Each sheet starts a page. Each further page of a sheet repeats its first full row, to name the columns."""
    pages: list[Page] = []
    count = length = 0
    deadline = monotonic() + limits.TIMEOUT
    for sheet in sheets:
        lines = []
        for cells, hidden in sheet.rows:
            if (count := count + len(cells)) > MAX_CELLS:
                raise too_large(name, f"{MAX_CELLS:,} cells")
            if monotonic() > deadline:
                raise too_slow(name)
            check_length(length := length + sum(map(len, cells)), name)
            cells = [" ".join(cell.split()) for cell in cells]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                lines.append(table_row(cells) + (" (hidden row)" if hidden else ""))
        size = "1 row" if len(lines) == 1 else f"{len(lines)} rows"
        pages += _pages(f'Sheet "{sheet.title}" ({size}{", hidden" if sheet.hidden else ""})', lines)
    return pages


def column_names(rows: list[str]) -> str:
    """Return the header row of a sheet or CSV file, skipping a title above it."""
    top = rows[:6]
    separator = max("|\t;,", key=lambda mark: sum(mark in row for row in top))
    widths = [sum(bool(cell.strip()) for cell in row.split(separator)) for row in top]
    return next((row for row, width in zip(top, widths, strict=True) if width * 2 > max(widths)), "")


def _pages(title: str, lines: list[str]) -> Iterator[Page]:
    names = clip(column_names(lines), _MAX_HEADER_LENGTH)
    for index, piece in enumerate(split_text("\n".join(lines), PAGE_SIZE - _MAX_HEADER_LENGTH)):
        yield Page((f"{title}, continued\n{names}\n{piece}" if index else f"{title}\n{piece}").rstrip(), names)
