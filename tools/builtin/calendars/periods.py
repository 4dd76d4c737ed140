"""The stretch of time to look at, and the gaps in it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Self

from handrail.base.errors import ToolError
from handrail.tools.builtin.calendars.days import Days
from handrail.tools.builtin.calendars.times import Clock, When, named

Span = tuple[datetime, datetime]
MOST_DAYS = 366
WORKING_HOURS = (time(9), time(17))
_DAY = timedelta(days=1)
_ENDS_OF_DAY = (None, time(0), time(23, 59))
_QUARTER = timedelta(minutes=15)


@dataclass(frozen=True)
class Period:
    clock: Clock
    start: datetime
    end: datetime
    own_hours: bool
    """It is some hours of one day, which the user chose."""
    daily: tuple[time, time] = WORKING_HOURS

    @classmethod
    def of(cls, start: str, end: str, clock: Clock) -> Self:
        """Without any day it is the coming week. A last day is included."""
        first, last = _ends(start, end, clock)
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
            raise ToolError(f"The end lies before the start. {clock.told}")
        if finish - begin > (MOST_DAYS + 1) * _DAY:
            raise ToolError(f"Ask for at most {MOST_DAYS} days at once.")
        own = finish - begin <= _DAY and first.start not in _ENDS_OF_DAY and until not in _ENDS_OF_DAY
        if first.start and first.end and not first.zone:  # next week in the afternoon
            return cls(clock, begin, finish, own, (first.start, first.end))
        early_or_late = first.start not in _ENDS_OF_DAY and not time(9) <= clock.local(begin).time() < time(17)
        return cls(clock, begin, finish, own or (early_or_late and finish - begin <= _DAY))

    @property
    def days(self) -> list[date]:
        first, last = self.clock.local(self.start).date(), self.clock.local(self.end - timedelta.resolution).date()
        return [first + number * _DAY for number in range((last - first).days + 1)]

    def __str__(self) -> str:
        days = self.days
        if (self.start, self.end) != (self.clock.at(days[0]), self.clock.at(days[-1] + _DAY)):
            return f"from {self.clock.span(self.start, self.end)}"
        return f"from {named(days[0])} to {named(days[-1])}" if days[1:] else f"on {named(days[0])}"

    def gaps(self, busy: Iterable[Span], least: timedelta) -> Iterator[Span]:
        taken = sorted(span for span in busy if span[1] > span[0])
        soonest = self.clock.now + (self.clock.at(self.clock.today) - self.clock.now) % _QUARTER
        for opens, closes in self._open_hours():
            cursor, closes = max(opens, self.start, soonest), min(closes, self.end)
            taken = [span for span in taken if span[1] > cursor]
            for start, end in [*(span for span in taken if span[0] < closes), (closes, closes)]:
                if start - cursor >= least:
                    yield cursor, start
                cursor = max(cursor, end)

    def _open_hours(self) -> list[Span]:
        """A weekend counts only where nothing else was asked for."""
        if self.own_hours:
            return [(self.start, self.end)]
        days = [day for day in self.days if day.weekday() < 5] or self.days
        return [(self.clock.at(day, self.daily[0]), self.clock.at(day, self.daily[1])) for day in days]


def _ends(start: str, end: str, clock: Clock) -> tuple[When, When]:
    try:
        first = clock.read(start)
    except ToolError:
        both = re.split(r" (?:to|until|through|bis|-) ", start)
        if len(both) != 2 or end:
            raise
        first, end = clock.read(both[0]), both[1]
    return first, clock.read(end, first.days.first if first.days else None)
