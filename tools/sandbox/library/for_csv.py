"""`csv`, reading a spreadsheet's export as if it were a plain file with commas."""

import csv
import re
from csv import *  # noqa: F403
from typing import Any

_DELIMITERS = ",;\t|"
_NUMBER = re.compile(r"[-+]?(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?")
_TOTAL = re.compile(r"(grand total|total|sum|summe|gesamt|gesamtergebnis):?")
_SURELY_DECIMAL_COMMA = re.compile(r"[-+]?([\d.]+,(\d{1,2}|\d{4,})|(0|\d{4,}|\d+\.[\d.]+),\d+)")

_last_columns: list[str] = []
"""The host reads it, for the message of a KeyError."""
_code_reads_commas = False
"""The host sets it for code that rewrites such numbers itself. Done twice, 1,5 would become 15."""


def reader(source: Any, dialect: Any = "excel", **options: Any) -> Any:  # type: ignore[no-redef]
    lines = [line for line in source]  # noqa: C416  (in Monty, `list` cannot load a file)
    if dialect != "excel" and not isinstance(dialect, _Sniffed):
        return csv.reader(lines, dialect, **options)
    if lines and re.fullmatch(r"sep=.\s*", lines[0]):  # Excel's way of naming the delimiter
        options["delimiter"] = lines.pop(0)[4]
    elif options.get("delimiter", ",") == ",":  # which a model also writes before it has seen the file
        options["delimiter"] = _delimiter(lines[:50])
    rows = [row for row in csv.reader(lines, **options) if "".join(row).strip()]
    rows = rows[_title_rows(rows[:50]) :]
    if options["delimiter"] != "," and "quoting" not in options and not _code_reads_commas:
        _point_decimals(rows[1:], rows[0] if rows else [])
    if rows[2:] and _TOTAL.fullmatch(next(iter([cell for cell in rows[-1] if cell])).strip().lower()):
        print("[The file's last row is a total. A sum over all rows counts it too.]")  # noqa: T201
    return _Rows(rows)


class _Rows:
    def __init__(self, rows: list[list[str]]) -> None:
        self._rows, self.line_num = rows, 0

    def __iter__(self) -> "_Rows":
        return self

    def __next__(self) -> list[str]:
        if self.line_num == len(self._rows):
            raise StopIteration
        self.line_num += 1
        return self._rows[self.line_num - 1]


class DictReader:  # type: ignore[no-redef]
    def __init__(
        self, f: Any, fieldnames: Any = None, restkey: Any = None, restval: Any = None, *more: Any, **options: Any
    ) -> None:
        self.reader = reader(f, *more, **options)
        self.fieldnames = [name.strip() for name in next(self.reader, [])] if fieldnames is None else list(fieldnames)
        self.restkey, self.restval, self.line_num = restkey, restval, self.reader.line_num
        _last_columns[:] = self.fieldnames

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> dict[Any, Any]:
        row, names = next(self.reader), self.fieldnames
        self.line_num = self.reader.line_num
        record: dict[Any, Any] = dict(zip(names, row))  # noqa: B905
        if len(row) > len(names):
            record[self.restkey] = row[len(names) :]
        elif len(row) < len(names):
            record.update(dict.fromkeys(names[len(row) :], self.restval))
        return record


class Sniffer:  # type: ignore[no-redef]
    def sniff(self, sample: str, delimiters: Any = None) -> Any:
        return _Sniffed(_delimiter(sample.splitlines()[:-1] or [sample]))


class _Sniffed:
    def __init__(self, delimiter: str) -> None:
        self.delimiter = delimiter


def _delimiter(lines: list[str]) -> str:
    """The one that splits the most lines into as many cells as the first line that it splits."""
    filled = [line.strip() for line in lines if line.strip()]
    if filled[1:] and not set(filled[0]) & set(_DELIMITERS) and all(_NUMBER.fullmatch(line) for line in filled[1:]):
        return ";"  # one column, whose commas are decimal
    best, best_score = ",", (0, 0)
    for delimiter in _DELIMITERS:
        widths = [len(row) for row in csv.reader(lines, delimiter=delimiter) if any(row)]
        split = [width for width in widths if width > 1]
        score = (split.count(split[0]), split[0]) if split else (0, 0)
        if score > best_score and score[0] * 2 > len(widths):
            best, best_score = delimiter, score
    return best


def _title_rows(rows: list[list[str]]) -> int:
    """How many lone cells stand above a row that looks like a header. Their skipping is said."""
    count = next(iter([index for index, row in enumerate(rows) if any(row[1:])]), 0)
    # A header has no gaps and no numbers, and a first row of data often has.
    if not 0 < count <= 5 or not all(cell and not re.fullmatch(r"[-+\d.,]+", cell) for cell in rows[count]):
        return 0
    print(f"[The title above the header was skipped: {rows[0][0][:60]}]")  # noqa: T201
    return count


def _point_decimals(rows: list[list[str]], header: list[str]) -> None:
    """1.234,5 becomes 1234.5, in columns of numbers only, and only where some value has no other reading."""
    columns = [[row[index] for row in rows if index < len(row) and row[index]] for index in range(len(header))]
    numeric = [index for index, cells in enumerate(columns) if _all_numbers(cells)]
    marked = [cell for index in numeric for cell in columns[index] if "," in cell or "." in cell]
    if not any(_SURELY_DECIMAL_COMMA.fullmatch(cell) for cell in marked):
        if marked:
            print(f"[{marked[0]} in this file may be a decimal or thousands. It is left as it is.]")  # noqa: T201
        return
    for row in rows:
        for index in numeric:
            if index < len(row):
                row[index] = row[index].replace(".", "").replace(",", ".")
    print("[Numbers with a decimal comma were rewritten: 1.234,5 is read as 1234.5.]")  # noqa: T201


def _all_numbers(cells: list[str]) -> bool:
    for cell in cells:  # noqa: SIM110  (Monty would work through a whole generator first)
        if not _NUMBER.fullmatch(cell):
            return False
    return True
