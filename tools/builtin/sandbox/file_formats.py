"""Shows a model how the tables that its code opened are written. The files themselves are never altered."""

import codecs
import csv
import io
import math
import os
import re
from contextlib import suppress
from pathlib import Path

from handrail.base.decoding import byte_order_mark, decode
from handrail.base.secrets import excerpt
from handrail.prompts import render

_MAX_FILES = 3
_SAMPLE_BYTES = 2**18
_FIRST_LINES, _LINE_CHARS = 6, 200
_MAX_KEYS, _KEY_CHARS = 30, 60
_DELIMITERS = ",;\t|"
_TABLES = (".csv", ".tsv")
_DECIMAL_COMMA = re.compile(r"[-+]?\d[\d. \u00a0]*,\d+")
_THOUSANDS_COMMA = re.compile(r"\d,\d{3}\b")


def describe_files(files: dict[str, str], *, failed: bool) -> list[str]:
    """Return one line for each text file after a failure, and otherwise only for tables that are not plain CSV.

    `files` maps names to real paths. Code that misreads such a table may well print a wrong number without failing.
    """
    notes: list[str] = []
    for name, path in files.items():
        if len(notes) < _MAX_FILES and (failed or name.lower().endswith(_TABLES)):
            with suppress(OSError, csv.Error):
                notes += filter(None, [_describe(name, Path(path), failed)])
    return notes


def _describe(name: str, path: Path, failed: bool) -> str | None:
    with path.open("rb") as file:
        head = file.read(_SAMPLE_BYTES)
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - _SAMPLE_BYTES, 0) // 4 * 4)  # at the start of a character, in UTF-16 and UTF-32
        tail = file.read(_SAMPLE_BYTES + 4)
    mark, marked_encoding = byte_order_mark(head)
    whole, newline = size == len(head), "\n".encode(marked_encoding)
    if not whole:  # a character that is cut in two would make UTF-8 look like another encoding
        head = b"".join(head.rpartition(newline)[:2]) or head
    ending = b"" if whole else tail.partition(newline)[2]  # the first letter outside ASCII may come late
    if not (decoded := decode(head)) or not decoded.text.strip():
        return None
    encoding = codecs.lookup(((decode(ending) if ending and head.isascii() else None) or decoded).encoding).name
    lines = _lines(decoded.text)
    last = lines[-1] if whole else _lines(tail.decode(encoding, "replace"))[-1]
    delimiter, rows = max(((each, _rows(decoded.text, each)) for each in _DELIMITERS), key=lambda pair: _fit(pair[1]))
    has_total = whole and _ends_with_total(rows)
    has_commas = any(_DECIMAL_COMMA.fullmatch(cell) for row in rows for cell in row)
    is_regular = len({len(row) for row in (rows if whole else rows[:-1])}) <= 1
    is_plain = (encoding, mark, delimiter) == ("utf-8", b"", ",") and is_regular and not (has_total or has_commas)
    if not failed and is_plain and not _has_unclean_numbers(rows[1:]):
        return None
    if mark:  # these codecs drop the mark
        encoding = "utf-8-sig" if encoding == "utf-8" else encoding[:6]
    facts = [f"encoding={encoding!r}"]
    remarks = [render("sandbox/commas")] * has_commas + [render("sandbox/total")] * has_total
    if _fit(rows) and name.lower().endswith((*_TABLES, ".txt")):
        facts.append(f"delimiter={delimiter!r}")
        if failed and is_regular:  # a small model copies code more readily than it applies facts
            reader = f"csv.DictReader(open({name!r}, encoding={encoding!r}), delimiter={delimiter!r})"
            keys = [excerpt(cell, 0, _KEY_CHARS) for cell in rows[0][:_MAX_KEYS]]
            remarks.insert(0, render("sandbox/reader", code=reader, keys=keys))
    shown = [excerpt(line, 0, _LINE_CHARS) for line in (*lines[:_FIRST_LINES], last)]
    return render(
        "sandbox/file",
        name=name,
        facts=", ".join(facts),
        first=shown[:-1],
        last=repr(shown[-1]),
        remarks="".join(f" {remark}" for remark in remarks),
    )


def _lines(text: str) -> list[str]:
    return re.split(r"\r\n?|\n", text.rstrip("\r\n"))


def _rows(text: str, delimiter: str) -> list[list[str]]:
    with suppress(csv.Error):
        return [row for row in csv.reader(io.StringIO(text, newline=""), delimiter=delimiter) if row]
    return []


def _fit(rows: list[list[str]]) -> int:
    """Count the rows of the most common width above one. `csv.Sniffer` gives up on a file with title lines."""
    widths = [len(row) for row in rows if len(row) > 1]
    return max(map(widths.count, set(widths)), default=0)


def _has_unclean_numbers(rows: list[list[str]]) -> bool:
    """Whether a column mixes numbers with text, such as a second heading, or a number has thousands separators."""
    columns = ([cell for cell in column if cell.strip()] for column in zip(*rows, strict=False))
    return any(
        len({_number(cell) is None for cell in cells}) > 1 or any(map(_THOUSANDS_COMMA.search, cells))
        for cells in columns
    )


def _ends_with_total(rows: list[list[str]]) -> bool:
    """Whether each number in the last row is the sum of at least two numbers above it."""
    matches = []
    for column, cell in enumerate(rows[-1] if rows else []):
        if (total := _number(cell)) is not None:
            above = [number for row in rows[:-1] if column < len(row) and (number := _number(row[column]))]
            matches.append(len(above) > 1 and math.isclose(sum(above), total))
    return bool(matches) and all(matches)


def _number(cell: str) -> float | None:
    with suppress(ValueError):
        return float(re.sub(r"[. \u00a0]", "", cell).replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell)
    return None
