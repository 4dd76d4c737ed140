"""The sheets of an Excel file, as rows of text."""

import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import datetime, time, timedelta
from functools import cache, lru_cache
from io import BytesIO
from itertools import islice
from time import monotonic
from typing import Any

from handrail.base.errors import ToolError
from handrail.base.text import clip
from handrail.tools.builtin.documents import limits
from handrail.tools.builtin.documents.limits import PAGE_SIZE, check_length, too_large, too_slow
from handrail.tools.builtin.pages import split_text

SHEET = 'Sheet "'
"""How each page starts."""
MAX_CELLS = 20_000_000
"""Includes the empty cells before a row's last filled one."""
_MAX_ROWS, _MAX_CELL_LENGTH = 1_048_576, 32_767  # as in Excel
_MAX_HEADER_LENGTH = 1_500
_LITERAL = re.compile(r'"[^"]*"|\\.|\[[^\]]*\]|[_*].')
_CURRENCY = re.compile(r"\[\$([^\]-]{1,5})[\]-]|(?<!\[)([$€£¥])")


def excel_pages(data: bytes, name: str) -> list[str]:
    """Each sheet starts a page. Each further page of a sheet repeats its first full row, to name the columns."""
    pages: list[str] = []
    cells = length = 0
    deadline = monotonic() + limits.TIMEOUT
    with closing(_open(data, results=False)) as book:
        # One reading gives a cell's formula or its result, never both. Most files have no formula.
        results = cache(lambda: _open(data, results=True))
        for sheet in book.worksheets:
            rows = []
            for row in _rows(sheet, results):
                if (cells := cells + len(row)) > MAX_CELLS:
                    raise too_large(name, f"{MAX_CELLS:,} cells")
                if monotonic() > deadline:
                    raise too_slow(name)
                check_length(length := length + sum(map(len, row)), name)
                if any(row):
                    rows.append(_line(row))
            hidden = "" if sheet.sheet_state == "visible" else ", hidden"
            count = "1 row" if len(rows) == 1 else f"{len(rows)} rows"
            pages += _pages(f'{SHEET}{sheet.title}" ({count}{hidden})', rows)
    if not pages:  # openpyxl finds no sheet in a file that was saved as "Strict Open XML"
        raise ToolError(f"{name} has no sheet that can be read. Ask for a copy saved as an ordinary .xlsx.")
    return pages


def _open(data: bytes, *, results: bool) -> Any:
    import openpyxl

    # It warns of each feature that it would lose on saving.
    warnings.filterwarnings("ignore", category=UserWarning, module=r"openpyxl\.(worksheet\._reader|reader|styles)")
    return openpyxl.load_workbook(BytesIO(data), read_only=True, data_only=results, keep_links=False)


def _cells(sheet: Any) -> Iterator[tuple[Any, ...]]:
    sheet.reset_dimensions()  # many programs state them wrongly, and rows would be lost
    return islice(sheet.iter_rows(), _MAX_ROWS)


def _rows(sheet: Any, results: Any) -> Iterator[list[str]]:
    computed = None
    for number, row in enumerate(_cells(sheet)):
        if computed is None and any(cell.data_type == "f" for cell in row):
            computed = islice(_cells(results()[sheet.title]), number, None)
        yield list(map(_cell, row, next(computed) if computed else row))


def _cell(cell: Any, result: Any) -> str:
    if result.value is not None:
        return " ".join(_format_value(result)[:_MAX_CELL_LENGTH].split())
    # A program that wrote the file without calculating left no result. Type "str" is a result of no text.
    if cell.data_type == "f" and result.data_type != "str":
        return f"{getattr(cell.value, 'text', cell.value)} (not calculated)"
    return ""


def _format_value(cell: Any) -> str:
    """Format a cell regardless of locale: numbers unrounded, and dates as ISO."""
    value = cell.value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        factor, digits, unit = _parse_number_format(cell.number_format or "")
        return f"{value * factor:.15g}".zfill(digits) + unit
    if isinstance(value, datetime):
        return f"{value.date()} {_format_time(value.time())}".removesuffix(" 00:00")
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return _format_time(value) if isinstance(value, time) else str(value)


def _format_time(value: time) -> str:
    return value.isoformat("seconds" if value.second else "minutes")


@lru_cache(256)
def _parse_number_format(number_format: str) -> tuple[int, int, str]:
    """Return a number format's factor, zero-padded width (as of a postcode) and unit."""
    if "%" in _LITERAL.sub("", number_format):
        return 100, 0, "%"
    currency = _CURRENCY.search(number_format)
    digits = len(number_format) if re.fullmatch("0{2,30}", number_format) else 0
    return 1, digits, f" {currency[1] or currency[2]}" if currency else ""


def _line(cells: list[str]) -> str:
    while not cells[-1]:
        cells.pop()
    return f"| {' | '.join(cells)} |"


def column_names(rows: list[str]) -> str:
    """Return the header row of a sheet or CSV file, skipping a title above it."""
    top = rows[:6]
    separator = max("|\t;,", key=lambda mark: sum(mark in row for row in top))
    widths = [sum(bool(cell.strip()) for cell in row.split(separator)) for row in top]
    return next((row for row, width in zip(top, widths, strict=True) if width * 2 > max(widths)), "")


def _pages(title: str, rows: list[str]) -> Iterable[str]:
    names = clip(column_names(rows), _MAX_HEADER_LENGTH)
    for index, piece in enumerate(split_text("\n".join(rows), PAGE_SIZE - _MAX_HEADER_LENGTH)):
        yield (f"{title}, continued\n{names}\n{piece}" if index else f"{title}\n{piece}").rstrip()
