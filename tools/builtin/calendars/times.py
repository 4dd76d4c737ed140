"""Parses dates and times as models write them. Ambiguous text, or text with words left over, is refused."""

import re
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Annotated, Self

from pydantic import BeforeValidator

from handrail.base.errors import ToolError
from handrail.base.settings import Settings
from handrail.tools.builtin.calendars.days import Days, extract_days
from handrail.tools.builtin.clock.places import Zone
from handrail.tools.builtin.clock.zones import WEEKDAYS, default_zone, find_zone

_MAX_LENGTH = 120
_YEARS = range(1900, 2200)
_UNSPECIFIED = ("", "none", "null", "any", "anytime", "all", "upcoming", "soon", "asap", "next")
_DAY_PARTS = {"morning": (9, 12), "vormittag": (9, 12), "afternoon": (12, 17), "nachmittag": (12, 17)}
_DAY_PARTS |= {"evening": (17, 21), "abend": (17, 21)}
_FILLERS = re.compile(r"\b(at|on|the|of|in|from|between|for|am|um|von|den|uhr|o'clock)\b|[()@]")
_TO = r"(?:-|to|until|till|through|and|bis)"
_TIME = r"(\d\d?)(?:[:.](\d\d)(?::\d\d(?:\.\d+)?)?)? ?([ap]m\b|uhr\b)?"
_TIME_RANGE = re.compile(rf"(?<![\w:+/-]){_TIME}(?: ?{_TO} ?{_TIME})?(?![\d:])")
_ZONE = re.compile(r"[a-z_]+/\S+|[ecmp][sd]?t|ces?t|mes?z|[jk]st|utc|gmt|(utc|gmt)? ?[+-][\d:]+|.* time")
_DURATION = re.compile(r"(?:pt)?(?:(\d+(?:\.\d+)?) ?(?:h|hrs?|hours?|stunden?))? ?(?:(\d+) ?(?:m|mins?|minute[sn]?))?")


def now() -> datetime:
    return datetime.now(UTC)


def _as_minutes(value: object) -> object:
    text = re.sub(r"^(an|one) ", "1 ", value.strip().lower()) if isinstance(value, str) else ""
    match = _DURATION.fullmatch(text[:_MAX_LENGTH])
    return round(float(match[1] or 0) * 60) + int(match[2] or 0) if match and any(match.groups()) else value


Minutes = Annotated[int, BeforeValidator(_as_minutes)]


@dataclass(frozen=True)
class ParsedTime:
    days: Days | None = None
    start: time | None = None
    end: time | None = None
    zone: tzinfo | None = None
    vague: bool = False
    """The times stand for a part of the day, such as "morning"."""


@dataclass(frozen=True)
class Clock:
    """The user's time zone and the current time. Datetimes are in UTC, so that arithmetic ignores summer time."""

    zone: Zone
    now: datetime

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(default_zone(settings), now())

    @property
    def today(self) -> date:
        return self.local(self.now).date()

    @property
    def today_hint(self) -> str:
        return f"Today is {format_day(self.today)}."

    def local(self, moment: datetime) -> datetime:
        return moment.astimezone(self.zone.info)

    def at(self, day: date, clock: time = time(), zone: tzinfo | None = None) -> datetime:
        return datetime.combine(day, clock, zone or self.zone.info).astimezone(UTC)

    def to_utc(self, value: date) -> datetime:
        """Convert a time, or the start of a day."""
        return self.at(value, value.time(), value.tzinfo) if isinstance(value, datetime) else self.at(value)

    def span(self, start: datetime, end: datetime) -> str:
        """Format a time range so that `parse` can read it back."""
        first, last = self.local(start), self.local(end)
        day = "" if last.date() == first.date() else f"{format_day(last.date())} "
        return f"{format_day(first.date())} {first:%H:%M}" + (f" to {day}{last:%H:%M}" if end > start else "")

    def parse(self, text: str, since: date | None = None) -> ParsedTime:
        try:
            if len(text) > _MAX_LENGTH:
                raise ValueError("it is too long")
            return _parse(_normalize(text), self.today, since or self.today)
        except (ValueError, OverflowError) as error:
            raise ToolError(
                f"Cannot read the time {text[:_MAX_LENGTH]!r}: {error}. {self.today_hint} "
                f"Write it like tomorrow 14:00, Monday or {self.today} 14:00."
            ) from None


def format_day(day: date) -> str:
    return f"{WEEKDAYS[day.weekday()]} {day}"


def _normalize(text: str) -> str:
    text = " ".join(text.lower().replace(",", " ").replace("\u2013", "-").split())
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)t(\d\d)(\d\d)(\d\d)?", r"\1-\2-\3t\4:\5:00", text)
    # An ISO offset to the west looks like a range. With a T or seconds before it, it is an offset.
    text = re.sub(r"(\dt\d\d:\d\d|\d\d:\d\d:\d\d(?:\.\d+)?)(-(?:0\d|1[0-2]):?\d\d)(?![:\d])", r"\1 utc\2", text)
    text = re.sub(r"(?<=\d)t(?=\d)", " ", re.sub(r"(?<=\d)z\b", " utc", text))
    text = re.sub(r"\b([ap])\.m\.?", r"\1m", re.sub(r"(?<=[a-z])_(?=week|month|\w+day)", " ", text))
    text = re.sub(r"\b(12 )?(noon|midday)\b", "12:00", text).replace("tonight", "today evening")
    text = re.sub(r"(?<=tag|och)(?=morgen|vormittag|nachmittag|abend)", " ", text)
    # After a day, morgen is no longer tomorrow.
    text = re.sub(r"(?<=heute|..tag|twoch) morgen\b|\b(früh|morgens)\b", " vormittag", text)
    return re.sub(r"\bthis (?=morning|afternoon|evening)", "today ", text).removesuffix(" .")


def _parse(text: str, today: date, since: date) -> ParsedTime:
    if text in _UNSPECIFIED:
        return ParsedTime()
    days, rest = extract_days(text, today, since)
    if days and days.first.year not in _YEARS:
        raise ValueError("the year is out of range")
    when = ParsedTime(days)
    part = re.search(rf"\b({'|'.join(_DAY_PARTS)})s?\b", rest)
    rest = rest.replace(part[0], " ") if part else rest
    if match := _TIME_RANGE.search(rest):
        meridiem = "" if not part else "am" if _DAY_PARTS[part[1]][0] < 12 else "pm"
        when, rest = _with_times(when, match, meridiem), rest.replace(match[0], " ", 1)
    elif part:
        when = ParsedTime(days, time(_DAY_PARTS[part[1]][0]), time(_DAY_PARTS[part[1]][1]), vague=True)
    if rest := " ".join(_FILLERS.sub(" ", rest).split()).strip(". "):
        # A city would match too many stray words, so only what looks like a zone is looked up.
        if not when.start or not _ZONE.fullmatch(rest):
            raise ValueError(f"{rest!r} is not understood")
        when = replace(when, zone=None if rest == "local time" else find_zone(rest).info)
    return when


def _with_times(when: ParsedTime, match: re.Match[str], meridiem: str) -> ParsedTime:
    first, second = (match[1], match[2], match[3]), (match[4], match[5], match[6])
    if not second[0]:
        return replace(when, start=_time(*first, meridiem))
    end = _time(*second, meridiem)
    start = _time(*first, second[2] or meridiem)
    if start > end and not first[2] and second[2] == "pm":  # 11 to 1 pm
        start = _time(*first, "am")
    return replace(when, start=start, end=end)


def _time(hours: str, minutes: str | None, suffix: str | None, meridiem: str) -> time:
    hour, meridiem = int(hours), suffix or meridiem
    if meridiem in ("am", "pm") and hour <= 12:
        hour = hour % 12 + 12 * (meridiem == "pm")
    elif not meridiem and 1 <= hour <= 6 and not hours.startswith("0"):
        raise ValueError(f"{hours} could be am or pm")
    return time(0 if (hour, int(minutes or 0)) == (24, 0) else hour, int(minutes or 0))


def duration(minutes: int) -> timedelta:
    if not 1 <= minutes <= 14 * 24 * 60:
        raise ToolError("Give the length in minutes, such as 30 or 60, up to 14 days.")
    return timedelta(minutes=minutes)
