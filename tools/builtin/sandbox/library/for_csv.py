"""`csv`, which normalises a spreadsheet's export while reading it, and prints a note for each change to the data."""

import csv
import re
from collections import Counter
from csv import *  # noqa: F403
from typing import Any

_DELIMITERS = ",;\t|"
_UNIT = r"\s*(?:[€$£%]|EUR|USD|CHF)?\s*"
_NUMBER = re.compile(rf"{_UNIT}[-+]?(\d+|[1-9]\d{{0,2}}([.\s]\d{{3}})+)(,\d+)?{_UNIT}")
_DECIMAL_COMMA = re.compile(r",(\d{1,2}|\d{4,})(?!\d)|(\b0|\d{4}|\d[.\s]\d{3}),\d|\.\d{3}\.\d")
_DECIMAL_POINT = re.compile(rf"{_UNIT}[-+]?([\d,]+\.(\d{{1,2}}|\d{{4,}})|(0|\d{{4,}}|\d+,[\d,]+)\.\d+){_UNIT}")
_AMOUNT = re.compile(rf"{_UNIT}([-+]?\d+(\s\d{{3}})*(\.\d+)?){_UNIT}")
_TOTAL = re.compile(r"(?i)\b((sub)?totals?|sum|(zwischen|gesamt|end)?summe|(ins)?gesamt|(gesamt|teil)?ergebnis)\b")
_NO_VALUE = ("", "-", "n/a", "na", "k.a.", "#n/a", "#nv", "#div/0!")
_MAX_TITLE_ROWS = 15

_last_columns: list[str] = []
"""The host reads it, for the message of a KeyError."""
_code_handles: list[str] = []
"""The clean-ups that the code does itself, set by the host. Done twice, 1,5 would become 15, or a row be lost."""


def reader(source: Any, dialect: Any = "excel", **options: Any) -> Any:  # type: ignore[no-redef]
    return _read(source, "titles" in _code_handles, dialect, **options)


def _read(source: Any, keeps_titles: bool, dialect: Any = "excel", decimal: Any = None, **options: Any) -> Any:
    lines = [line for line in source]  # noqa: C416  (in Monty, `list` cannot load a file)
    if dialect != "excel" and not isinstance(dialect, _Sniffed):
        return csv.reader(lines, dialect, **options)
    if "quoting" in options and options["quoting"] == csv.QUOTE_NONNUMERIC:  # its cells are no texts
        return csv.reader(lines, **options)
    named = lines[0][4] if lines and re.fullmatch(r"sep=.\s*", lines[0]) else None  # as Excel names the delimiter
    if named or options.get("delimiter", ",") == ",":  # which a model also writes before it has seen the file
        options["delimiter"] = named or _delimiter(lines[:50])
    mark = options["delimiter"]
    top = next(iter([line for line in lines[:50] if mark in line]), mark)
    if top.count(mark) == top.count(f"{mark} "):
        options.setdefault("skipinitialspace", True)
    rows = list(csv.reader(lines, **options))
    header = _header(rows[:50], 1 if named else 0)
    above = rows[:header] if keeps_titles else []
    if not above and (titles := [row for row in rows[1 if named else 0 : header] if _filled(row)]):
        _print_note(f"Skipped above the header: {' / '.join([_shown(row) for row in titles])[:300]}")
    rows = [row for row in rows[header:] if "".join(row).strip()]
    commas = decimal != "." and _has_decimal_commas(rows, mark, decimal == ",")
    totals = _totals(rows, commas) if _TOTAL.search("".join(lines[header + 1 :])) or _ends_bare(rows) else []
    if commas and "commas" not in _code_handles:
        _point_decimals(rows)
    if "totals" in _code_handles and len(rows) - 1 in totals:
        _print_note(f"The last row is a total, and was kept: {_shown(rows[totals.pop()])}")
    if totals:
        _print_note(
            f"Skipped as totals of the other rows: {' / '.join([_shown(rows[index]) for index in totals])[-300:]}"
        )
        skipped = set(totals)
        rows = [row for index, row in enumerate(rows) if index not in skipped]
    return _Rows(above + rows)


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
        self.reader = _read(f, fieldnames is not None and "titles" in _code_handles, *more, **options)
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

    def has_header(self, sample: str) -> bool:
        first = next(csv.reader(sample.splitlines()[:1], delimiter=self.sniff(sample).delimiter), [])
        return all(_amount(cell, False) is None for cell in first)


class _Sniffed:
    def __init__(self, delimiter: str) -> None:
        self.delimiter = delimiter


def _print_note(note: str) -> None:
    print(f"[{note}]")  # noqa: T201


def _filled(row: list[str]) -> list[str]:
    return [cell for cell in row if cell.strip()]


def _shown(row: list[str]) -> str:
    return ", ".join(_filled(row))[:100]


def _delimiter(lines: list[str]) -> str:
    """Return the delimiter that gives the most rows of equal width. A comma loses ties: it often does so by chance."""
    filled = [line.strip() for line in lines if line.strip()]
    if filled[1:] and not set(filled[0]) & set(_DELIMITERS) and all(_NUMBER.fullmatch(line) for line in filled[1:]):
        return ";"  # one column, whose commas are decimal
    best, best_score = ",", (0, 0)
    for delimiter in _DELIMITERS:
        widths = [len(row) for row in csv.reader(lines, delimiter=delimiter) if any(row)]
        score = max([(count, width) for width, count in Counter(widths).items() if width > 1], default=(0, 0))
        # A list in a cell, as in `1,a;b`, leaves a header that only the comma splits.
        in_header = best_score[0] == 0 or widths[:1] != [1] or score[0] > best_score[0]
        if score >= best_score and score[0] * 3 > len(widths) and in_header:
            best, best_score = delimiter, score
    return best


def _header(rows: list[list[str]], first: int) -> int:
    """Return the index of the header row. Above it may stand a title, or a few pairs such as `Account;123`."""
    used = [index for index, row in enumerate(rows) if index >= first and _filled(row)]
    widest = max([len(_filled(rows[index])) for index in used], default=0)
    for index in used[: _MAX_TITLE_ROWS + 1]:
        cells = _filled(rows[index])
        if len(cells) > 2 or (len(cells) == 2 and widest < 4):
            # A header has no gaps and no numbers, and a first row of data often has.
            is_header = len(cells) == widest and not any(_amount(cell, False) is not None for cell in cells[:2])
            if is_header and index != used[-1]:
                return index
            break
    return used[0] if used else first


def _numeric_columns(rows: list[list[str]]) -> list[int]:
    """Return the columns that could hold numbers with decimal commas. Placeholders such as n/a are ignored."""
    found = []
    for index in range(len(rows[0]) if rows else 0):
        for row in rows[1:]:  # a loop, because Monty would work through a whole generator first
            if index < len(row) and not _NUMBER.fullmatch(row[index]) and row[index].strip().lower() not in _NO_VALUE:
                break
        else:
            found.append(index)
    return found


def _has_decimal_commas(rows: list[list[str]], delimiter: str, declared: bool) -> bool:
    """Whether the file uses decimal commas, judged by any number in it that is unambiguous."""
    if declared:
        return True
    if delimiter == "," and not any("," in "".join(row) for row in rows[1:]):
        return False
    columns = _numeric_columns(rows)
    marked = [row[n] for row in rows[1:] for n in columns if n < len(row) and ("," in row[n] or "." in row[n])]
    if _DECIMAL_COMMA.search("|".join(marked)) or (marked and "commas" in _code_handles):
        return True
    points = any(_DECIMAL_POINT.fullmatch(cell) for row in rows[1:200] for cell in row)
    if marked and delimiter != "," and not points:
        raise ValueError(
            f"{marked[0]} in this file may be a decimal or thousands. "
            "Name the decimal mark: give the csv reader decimal=',' or decimal='.'"
        )
    return False


def _point_decimals(rows: list[list[str]]) -> None:
    columns = _numeric_columns(rows)
    for row in rows:  # the first too, since a file may have no header
        for index in columns:
            if index < len(row) and _NUMBER.fullmatch(row[index]):
                row[index] = re.sub(r"\.|(?<=\d)\s(?=\d)", "", row[index]).replace(",", ".")
    _print_note("Numbers with a decimal comma were rewritten: 1.234,5 is read as 1234.5.")


def _amount(cell: str, commas: bool) -> float | None:
    found = _AMOUNT.fullmatch(cell.replace("." if commas else ",", "").replace(",", "."))
    return float("".join(found[1].split())) if found else None


def _amounts(row: list[str], columns: Any, commas: bool) -> dict[int, float]:
    return {n: amount for n in columns if n < len(row) and (amount := _amount(row[n], commas)) is not None}


def _is_bare(row: list[str]) -> bool:
    """Whether a row has only numbers and no label, as a row of sums often does."""
    return not row[0].strip() and all(_amount(cell, False) is not None for cell in _filled(row))


def _ends_bare(rows: list[list[str]]) -> bool:
    return len(rows) > 3 and _is_bare(rows[-1]) and bool(rows[-2][0].strip())


def _totals(rows: list[list[str]], commas: bool) -> list[int]:
    """Return the rows that are labelled as totals and also add up, since a firm may be called Total."""
    candidates = {n for n, row in enumerate(rows) if n and _TOTAL.search(" ".join(row[:3]))}
    candidates.update([len(rows) - 1] * _ends_bare(rows))
    columns = {column for n in candidates for column in _amounts(rows[n], range(len(rows[n])), commas)}
    found: list[int] = []
    whole: dict[int, float] = {}
    part: dict[int, float] = {}
    for index, row in enumerate(rows[1:] if columns else [], 1):
        amounts = _amounts(row, columns, commas)
        if index in candidates:
            # One row above matches by chance in a column such as the year.
            several = index - (found[-1] if found else 0) > 2
            if (_adds_up(amounts, part) if several else amounts and amounts == part) or (
                index > 2 and _adds_up(amounts, whole)
            ):
                found.append(index)
                part = {}
                continue
        for column, amount in amounts.items():
            part[column], whole[column] = part.get(column, 0) + amount, whole.get(column, 0) + amount
    if 1 in candidates and len(rows) > 3:  # statistics offices put it first
        first = _amounts(rows[1], columns, commas)
        found = [1] * _adds_up(first, {column: whole[column] - first[column] for column in first}) + found
    if columns and len(rows) - 1 in candidates and len(rows) - 1 not in found:
        _print_note(f"The last row is not the sum of the others, so it counts as data: {_shown(rows[-1])}")
    return found


def _adds_up(amounts: dict[int, float], sums: dict[int, float]) -> bool:
    """Whether at least half of the amounts equal their column's sum, within rounding. Others may be means or rates."""
    given = [(amount, sums.get(column, 0)) for column, amount in amounts.items() if amount]
    fitting = [amount for amount, total in given if abs(amount - total) <= 0.011 + abs(total) * 1e-4]
    return bool(fitting) and len(fitting) * 2 >= len(given)
