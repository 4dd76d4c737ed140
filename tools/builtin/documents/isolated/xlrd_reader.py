"""Reads the cells and styles of an .xls file with xlrd."""

import struct
from bisect import bisect_left
from collections.abc import Iterator
from io import StringIO
from typing import Any

import xlrd

_ROWS_PER_REPLY = 500
_MIN_STRING_BYTES = 3
_unpack_strings = xlrd.book.unpack_SST_table


def read(data: bytes) -> Iterator[dict[str, Any]]:
    """Yield the `styles`, then each sheet's `title` followed by its `rows`. Yield an `error` instead if it fails."""
    try:
        book = _open(data)
    except Exception as error:  # xlrd raises many kinds, and has no type of its own for a password
        yield {"error": "password" if "encrypted" in str(error) else "unreadable"}
        return
    yield {
        "since_1904": bool(book.datemode),
        "fonts": [[font.name, font.escapement, bool(font.struck_out)] for font in book.font_list],
        "styles": [[each.format_key, _format_code(book, each.format_key), each.font_index] for each in book.xf_list],
    }
    for sheet in book.sheets():
        yield {"title": sheet.name, "hidden": bool(sheet.visibility)}
        for start in range(0, sheet.nrows, _ROWS_PER_REPLY):
            yield {"rows": [_row(sheet, row) for row in range(start, min(start + _ROWS_PER_REPLY, sheet.nrows))]}


def _open(data: bytes) -> Any:
    """Some programs write a wrong number of shared strings. Excel ignores that number, and xlrd fails on it."""
    options = {"file_contents": data, "formatting_info": True, "ragged_rows": True, "logfile": StringIO()}
    xlrd.book.unpack_SST_table = _unpack_strings
    try:
        return xlrd.open_workbook(**options)
    except AssertionError, IndexError, struct.error:
        xlrd.book.unpack_SST_table = _unpack_all_strings
        return xlrd.open_workbook(**options)


def _unpack_all_strings(records: list[bytes], stated_count: int) -> Any:
    """Unpack as many strings as the records hold, which is the highest count at which xlrd does not fail."""

    def fails(count: int) -> bool:
        try:
            _unpack_strings(records, count)
        except AssertionError, IndexError, struct.error:
            return True
        return False

    counts = range(1, sum(map(len, records)) // _MIN_STRING_BYTES + 1)
    return _unpack_strings(records, bisect_left(counts, True, key=fails))


def _format_code(book: Any, key: int) -> str | None:
    """Return None for a built-in format, for which xlrd would assume dollars."""
    code = book.format_map[key].format_str if key in book.format_map else None
    return None if code == xlrd.formatting.std_format_strings.get(key) else code


def _row(sheet: Any, row: int) -> list[Any]:
    """Return whether the row is hidden, and each cell's value, style, and the offset and font of each of its runs."""
    cells = []
    for column, cell in enumerate(sheet.row(row)):
        value = cell.value
        if cell.ctype == xlrd.XL_CELL_BOOLEAN:
            value = "TRUE" if value else "FALSE"
        elif cell.ctype == xlrd.XL_CELL_ERROR:
            value = xlrd.error_text_from_code.get(value, "#N/A")
        cells.append([value, cell.xf_index, sheet.rich_text_runlist_map.get((row, column), [])])
    return [row in sheet.rowinfo_map and bool(sheet.rowinfo_map[row].hidden), cells]
