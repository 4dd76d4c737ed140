"""Finds the days that a text names, in English or German. A model need not know today's date."""

import re
from collections.abc import Callable
from datetime import date, timedelta
from typing import NamedTuple

from handrail.tools.builtin.clock.zones import WEEKDAYS

_WEEKDAY_PATTERNS = (
    *("mon(?:day|tag)?", "tue(?:s|sday)?|dienstag", "wed(?:nesday)?|mittwoch", "thu(?:rs?|rsday)?|donnerstag"),
    *("fri(?:day)?|freitag", "sat(?:urday)?|samstag", "sun(?:day)?|sonntag"),
)
_MONTHS = (
    *("jan(?:uary?)?", "feb(?:ruary?)?", "mar(?:ch)?|märz", "apr(?:il)?", "ma[yi]", "jun[ei]?", "jul[yi]?"),
    *("aug(?:ust)?", "sep(?:t|tember)?", "o[ck]t(?:ober)?", "nov(?:ember)?", "de[cz](?:ember)?"),
)
_RELATIVE_DAYS = {
    **{"day after tomorrow": 2, "übermorgen": 2, "tomorrow": 1, "morgen": 1},
    **{"today": 0, "heute": 0, "now": 0, "jetzt": 0, "yesterday": -1, "gestern": -1},
}
_COUNTS = {"a": 1, "one": 1, "two": 2, "three": 3, "four": 4, "few": 3}
_WHICH = r"(?:(next|nächste[nrs]?|last|letzte[nrs]?|this|coming|diese[nrs]?|kommende[nrs]?) )?"
_MONTH = f"({'|'.join(_MONTHS)})"
_COUNT = rf"(\d{{1,3}}|{'|'.join(_COUNTS)}) (days?|tagen?|weeks?|wochen)"
_DAY = timedelta(days=1)


class Days(NamedTuple):
    first: date
    last: date
    by_weekday: bool = False
    """Named only as "Monday", which may as well mean the one a week later."""


def extract_days(text: str, today: date, since: date) -> tuple[Days | None, str]:
    """Return the days named and the remaining text, or raise `ValueError`. A bare weekday counts from `since`."""
    days = None
    for pattern, read in _PATTERNS:
        if match := re.search(rf"(?<![\w:.]){pattern}(?![\w:])", text):
            days, text = read(match, today), _without(text, match)
            break
    match = re.search(rf"\b{_WHICH}({'|'.join(_WEEKDAY_PATTERNS)})\b\.?", text)
    if not match:
        return days, text
    weekday, shift = _index(_WEEKDAY_PATTERNS, match[2]), _shift(match[1])
    if days:
        day = _next_weekday(weekday, days.first)
        if day + 7 * _DAY <= days.last:
            raise ValueError(f"there are several {WEEKDAYS[weekday]}s in that time")
        if day > days.last:
            raise ValueError(f"{days.first} is a {WEEKDAYS[days.first.weekday()]}, not a {WEEKDAYS[weekday]}")
    else:
        day = _next_weekday(weekday, {1: max(since, today + _DAY), 0: since, -1: today - 7 * _DAY}[shift])
    return Days(day, day, not days and not match[1]), _without(text, match)


def _without(text: str, match: re.Match[str]) -> str:
    return f"{text[: match.start()]} {text[match.end() :]}"


def _index(patterns: tuple[str, ...], word: str) -> int:
    return next(index for index, pattern in enumerate(patterns) if re.fullmatch(pattern, word))


def _shift(which: str | None) -> int:
    return {"n": 1, "l": -1}.get((which or " ")[0], 0)


def _next_weekday(weekday: int, since: date) -> date:
    return since + (weekday - since.weekday()) % 7 * _DAY


def _day(year: str | None, month: int | str, day: str, today: date) -> Days:
    """Return one day. Without a year it is the next such date, unless that date was in the last two months."""
    found = date(int(year or today.year), int(month), int(day))
    if not year and found < today - 60 * _DAY:
        found = found.replace(year=found.year + 1)
    elif not year and found > today + 305 * _DAY:
        found = found.replace(year=found.year - 1)
    return Days(found, found)


def _slash_date(match: re.Match[str], today: date) -> Days:
    low, high = sorted([int(match[1]), int(match[2])])
    if low != high and high <= 12:
        raise ValueError("day and month could be either way round")
    return _day(match[3], low, str(high), today)


def _length(match: re.Match[str]) -> timedelta:
    return (_COUNTS.get(match[1]) or int(match[1])) * (7 if match[2].startswith("w") else 1) * _DAY


def _week(match: re.Match[str], today: date) -> Days:
    monday = today + (7 * _shift(match[1]) - today.weekday()) * _DAY
    if match[2] in ("weekend", "wochenende"):
        return Days(monday + 5 * _DAY, monday + 6 * _DAY)
    return Days(monday, monday + 6 * _DAY) if match[1] else Days(today, today + 6 * _DAY)


def _month(year: int, month: int) -> Days:
    """`month` counts from 0, and may run over."""
    first, after = (date(year + each // 12, each % 12 + 1, 1) for each in (month, month + 1))
    return Days(first, after - _DAY)


def _named_month(match: re.Match[str], today: date) -> Days:
    month = _index(_MONTHS, match[1])
    return _month(int(match[2] or _day(None, month + 1, "28", today).first.year), month)


_PATTERNS: list[tuple[str, Callable[[re.Match[str], date], Days]]] = [
    (r"(\d{4})[-/](\d\d?)[-/](\d\d?)", lambda m, today: _day(m[1], m[2], m[3], today)),
    (r"(\d{4})-(0[1-9]|1[0-2])(?!-)", lambda m, today: _month(int(m[1]), int(m[2]) - 1)),
    (r"(\d\d?)\.(\d\d?)\.(\d\d)", lambda m, today: _day(f"20{m[3]}", m[2], m[1], today)),
    (r"(\d\d?)\.(\d\d?)\.(\d{4})?", lambda m, today: _day(m[3], m[2], m[1], today)),
    (r"(\d\d?)/(\d\d?)/(\d{4})", _slash_date),
    (
        rf"{_MONTH}\.? (\d\d?)(?:st|nd|rd|th)?(?! ?[ap]m| uhr)(?: (\d{{4}}))?",
        lambda m, today: _day(m[3], _index(_MONTHS, m[1]) + 1, m[2], today),
    ),
    (
        rf"(\d\d?)(?:st|nd|rd|th|\.)? (?:of )?{_MONTH}(?: (\d{{4}}))?",
        lambda m, today: _day(m[3], _index(_MONTHS, m[2]) + 1, m[1], today),
    ),
    (
        f"({'|'.join(_RELATIVE_DAYS)})",
        lambda m, today: Days(today + _RELATIVE_DAYS[m[1]] * _DAY, today + _RELATIVE_DAYS[m[1]] * _DAY),
    ),
    (f"in {_COUNT}", lambda m, today: Days(today + _length(m), today + _length(m))),
    (f"(?:next|nächsten?) {_COUNT}", lambda m, today: Days(today, today + _length(m))),
    (f"{_WHICH}(weekend|wochenende|week|woche)", _week),
    (f"{_WHICH}(?:month|monat)", lambda m, today: _month(today.year, today.month - 1 + _shift(m[1]))),
    (rf"{_MONTH}(?: (\d{{4}}))?", _named_month),
]
