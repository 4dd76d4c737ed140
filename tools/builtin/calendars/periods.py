"""The time range that a calendar tool looks at, and the free gaps in it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Self

from handrail.base.errors import ToolError
from handrail.tools.builtin.calendars.days import Days
from handrail.tools.builtin.calendars.times import Clock, ParsedTime, format_day

Span = tuple[datetime, datetime]
MAX_DAYS = 366
WORKING_HOURS = (time(9), time(17))
_DAY = timedelta(days=1)
_ENDS_OF_DAY = (None, time(0), time(23, 59))
_QUARTER = timedelta(minutes=15)


@dataclass(frozen=True)
class Period:
    clock: Clock
    start: datetime
    end: datetime
    explicit_hours: bool
    """The user named hours within one day, so working hours do not apply."""
    daily: tuple[time, time] = WORKING_HOURS

    @classmethod
    def of(cls, start: str, end: str, clock: Clock) -> Self:
        """Parse a range, with its last day included. The default is the coming week."""
        first, last = parse_range(start, end, clock)
        week = not first.days and not first.start and not last.start
        days = first.days or Days(clock.today, clock.today + 6 * _DAY * week)
        begin = clock.at(days.first, first.start or time(), first.zone)
        final, until = last.days.last if last.days else days.last, last.end or last.start or first.end
        if until in (None, time(23, 59)) or (until == time(0) and final == days.first):
            finish = clock.at(final + _DAY)
        else:
            finish = clock.at(final, until or time(), last.zone or first.zone)
        if finish == begin:  # a model that has only one time gives it twice
            finish, until = clock.at(final + _DAY), None
        if finish < begin:
            raise ToolError(f"The end lies before the start. {clock.today_hint}")
        if finish - begin > (MAX_DAYS + 1) * _DAY:
            raise ToolError(f"Ask for at most {MAX_DAYS} days at once.")
        explicit = finish - begin <= _DAY and first.start not in _ENDS_OF_DAY and until not in _ENDS_OF_DAY
        if first.start and first.end and not first.zone:  # next week in the afternoon
            return cls(clock, begin, finish, explicit, (first.start, first.end))
        early_or_late = first.start not in _ENDS_OF_DAY and not time(9) <= clock.local(begin).time() < time(17)
        return cls(clock, begin, finish, explicit or (early_or_late and finish - begin <= _DAY))

    @property
    def days(self) -> list[date]:
        first, last = self.clock.local(self.start).date(), self.clock.local(self.end - timedelta.resolution).date()
        return [first + number * _DAY for number in range((last - first).days + 1)]

    def __str__(self) -> str:
        days = self.days
        if (self.start, self.end) != (self.clock.at(days[0]), self.clock.at(days[-1] + _DAY)):
            return f"from {self.clock.span(self.start, self.end)}"
        return f"from {format_day(days[0])} to {format_day(days[-1])}" if days[1:] else f"on {format_day(days[0])}"

    def gaps(self, busy: Iterable[Span], min_length: timedelta) -> Iterator[Span]:
        taken = sorted(span for span in busy if span[1] > span[0])
        soonest = self.clock.now + (self.clock.at(self.clock.today) - self.clock.now) % _QUARTER
        for opens, closes in self._open_hours():
            cursor, closes = max(opens, self.start, soonest), min(closes, self.end)
            taken = [span for span in taken if span[1] > cursor]
            for start, end in [*(span for span in taken if span[0] < closes), (closes, closes)]:
                if start - cursor >= min_length:
                    yield cursor, start
                cursor = max(cursor, end)

    def _open_hours(self) -> list[Span]:
        """Return the hours to search on each day. Weekends count only if the period has no weekday."""
        if self.explicit_hours:
            return [(self.start, self.end)]
        days = [day for day in self.days if day.weekday() < 5] or self.days
        return [(self.clock.at(day, self.daily[0]), self.clock.at(day, self.daily[1])) for day in days]


def parse_range(start: str, end: str, clock: Clock) -> tuple[ParsedTime, ParsedTime]:
    try:
        first = clock.parse(start)
    except ToolError:
        both = re.split(r" (?:to|until|through|bis|-) ", start)
        if len(both) != 2 or end:
            raise
        first, end = clock.parse(both[0]), both[1]
    return first, clock.parse(end, first.days.first if first.days else None)
