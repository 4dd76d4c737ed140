"""Moves or cancels an event, one occurrence of a series, or a whole series (RFC 5545, section 3.8.4.4)."""

from collections import Counter
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from typing import Any

from handrail.base.errors import NeedsUser, ToolError
from handrail.tools.builtin.calendars.events import (
    WEEKDAY_CODES,
    Event,
    parse_series,
    properties,
    read_agenda,
    split_series,
    unfold_lines,
)
from handrail.tools.builtin.calendars.ical_edit import EVENT_BLOCK, EventBlock
from handrail.tools.builtin.calendars.ical_text import unfold
from handrail.tools.builtin.calendars.ical_zones import Zones
from handrail.tools.builtin.calendars.times import Clock

_CHECKED = timedelta(days=400)
"""How far around the meeting a change is read back."""
_ASK_THE_USER = "Change it in the calendar program."


class Series:
    """The blocks of `text` that `event` comes from. Each change is made once, and returns the whole new text.

    Servers and programs write series in many ways, so a change is read back, and refused unless exactly the
    intended meetings differ.
    """

    def __init__(self, text: str, event: Event, clock: Clock) -> None:
        self._text, self._event, self._clock = text, event, clock
        found = [(match, _normalized(match[0])) for match in EVENT_BLOCK.finditer(text)]
        self._matches = [match for match, block in found if block in event.source]
        if not self._matches:
            raise _unsupported()
        self._frame = unfold(EVENT_BLOCK.sub("", text))
        """The text without its events, which leaves the zones."""
        zones = Zones(unfold_lines(self._frame), clock.zone.info)
        parsed = parse_series([block for _, block in found if block in event.source], zones, event.end).subcomponents
        self._blocks = [EventBlock(match[0], each) for match, each in zip(self._matches, parsed, strict=True)]
        self._masters = [block for block in self._blocks if block.recurrence_id is None]
        """The event without its exceptions. An export may hold several versions of it."""
        self._exceptions = [block for block in self._blocks if _same_time(block.recurrence_id, event.recurrence_id)]
        """The exception that the event is, if any."""
        self.repeats = len(self._masters) < len(self._blocks) or any(
            "RRULE" in block.parsed or "RDATE" in block.parsed for block in self._masters
        )

    def people(self, role: str) -> list[str]:
        """Return the addresses of each ATTENDEE or ORGANIZER."""
        values = [str(each) for block in self._blocks for each in properties(block.parsed, role)]
        return list(dict.fromkeys(" ".join(value.lower().removeprefix("mailto:").split()) for value in values))

    def cancel_all(self) -> str:
        return self._with_blocks([])

    def cancel_one(self) -> str:
        if not self.repeats:
            return self.cancel_all()
        for master in self._masters:
            master.add(master.time_line("EXDATE", _like(self._event.recurrence_id, master.start)))
            master.mark_changed(self._clock.now)
        kept = [block for block in self._blocks if block not in self._exceptions]
        return self._checked(kept, {self._event: None}, self._event.start)

    def move_one(self, start: datetime, end: datetime) -> str:
        changed = self._exceptions if self.repeats else self._masters
        added = [] if changed else [self._new_exception()]
        for block in changed or added:
            block.set_times(*(self._in_form_of(block, moment) for moment in (start, end)))
            block.mark_changed(self._clock.now)
        return self._checked(self._blocks + added, {self._event: (start, end)}, start)

    def move_all(self, start: datetime, end: datetime) -> str:
        """Shift each meeting as far as this one, on the series' own clock. Those moved before keep their time."""
        if not self.repeats or not self._masters:
            return self.move_one(start, end)
        if any(not _same_time(block.start, block.recurrence_id) for block in self._exceptions):
            raise ToolError("That meeting was moved on its own. To move the series, name one at its usual time.")
        master = self._newest_master()
        first, last, old = (self._in_form_of(master, moment) for moment in (start, end, self._event.start))
        shift, length = first - old, last - first  # Python subtracts the times of one zone by the wall clock
        resized = end - start != self._event.end - self._event.start

        def shifted(value: Any) -> Any:
            return _like(value, master.start) + shift

        for block in self._blocks:
            if block.recurrence_id is not None:
                if "RANGE" in block.parsed["RECURRENCE-ID"].params:
                    raise _unsupported()
                block.remove("RECURRENCE-ID")
                block.add(master.time_line("RECURRENCE-ID", shifted(block.recurrence_id)))
            if block.recurrence_id is None or _same_time(block.start, block.recurrence_id):
                own_end = shifted(block.start) + length if resized else shifted(block.parsed.end)
                block.set_times(shifted(block.start), own_end)
            if block in self._masters:
                _shift_recurrence(block, shift)
            block.mark_changed(self._clock.now)

        moves: dict[Event, tuple[datetime, datetime] | None] = {}
        for each in self._read(self._blocks_text(), start, margin=_CHECKED):
            if _same_time(self._in_form_of(master, each.start), _like(each.recurrence_id, master.start)):
                begin, finish = (shifted(self._in_form_of(master, moment)) for moment in (each.start, each.end))
                moves[each] = self._clock.to_utc(begin), self._clock.to_utc(begin + length if resized else finish)
        return self._checked(self._blocks, moves, start)

    def occurrences(self, near: datetime) -> list[Event]:
        """Return the meetings as they are after `move_all`, as far around `near` as a change is read back."""
        return self._read("".join(map(str, self._blocks)), near)

    def _newest_master(self) -> EventBlock:
        if not self._masters:
            raise _unsupported()
        return max(self._masters, key=lambda block: block.sequence)

    def _new_exception(self) -> EventBlock:
        master = self._newest_master()
        block = EventBlock(str(master), master.parsed)
        block.remove("RRULE", "RDATE", "EXRULE", "EXDATE")
        block.add(master.time_line("RECURRENCE-ID", _like(self._event.recurrence_id, master.start)))
        return block

    def _in_form_of(self, block: EventBlock, moment: datetime) -> Any:
        """Convert a time of an `Event` to a date, or to a time in the block's zone."""
        all_day = self._event.all_day or not isinstance(block.start, datetime)
        return _like(self._clock.local(moment).date() if all_day else moment, block.start)

    def _with_blocks(self, blocks: list[EventBlock]) -> str:
        """Return the text with these blocks where the first of the series was."""
        ends = [0, *(match.end() for match in self._matches)]
        starts = [*(match.start() for match in self._matches), len(self._text)]
        before, *after = (self._text[end:start] for end, start in zip(ends, starts, strict=True))
        return "".join([before, *map(str, blocks), *after])

    def _blocks_text(self) -> str:
        return "".join(match[0] for match in self._matches)

    def _window(self, near: datetime) -> tuple[datetime, datetime]:
        return min(near, self._event.start) - _CHECKED, max(near, self._event.end) + _CHECKED

    def _read(self, blocks: str, near: datetime, margin: timedelta = timedelta()) -> list[Event]:
        """Expand the blocks alone, with the zones of the whole text."""
        start, end = self._window(near)
        agenda = read_agenda([f"{self._frame}\n{unfold(blocks)}"], start - margin, end + margin, self._clock, None)
        if not agenda.complete:
            raise _unsupported()
        return agenda.events

    def _checked(
        self, blocks: list[EventBlock], moves: dict[Event, tuple[datetime, datetime] | None], near: datetime
    ) -> str:
        """Return the new text if it reads as the old one with these moves. None stands for a cancellation."""
        moves = {replace(event, busy=True): times for event, times in moves.items()}  # `busy` depends on who reads
        expected = []
        for event in self._read(self._blocks_text(), near, margin=_CHECKED):
            if times := moves.get(replace(event, busy=True), (event.start, event.end)):
                expected.append(replace(event, start=times[0], end=times[1]))
        actual = self._read("".join(map(str, blocks)), near)
        first, last = self._window(near)
        expected, actual = ([each for each in side if first <= each.start < last] for side in (expected, actual))
        if Counter(expected) != Counter(actual):
            raise _unsupported()
        return self._with_blocks(blocks)


def _shift_recurrence(master: EventBlock, shift: timedelta) -> None:
    """Shift the rule, and the dates that are added to it or left out."""
    for name in ("EXDATE", "RDATE"):
        values = [value.dt for line in properties(master.parsed, name) for value in line.dts]
        if any(isinstance(value, tuple) for value in values):  # a period
            raise _unsupported()
        master.remove(name)
        for value in values:
            master.add(master.time_line(name, _like(value, master.start) + shift))
    master.remove("RRULE")
    days = (master.start + shift).toordinal() - master.start.toordinal()
    for parsed in properties(master.parsed, "RRULE"):
        rule = type(parsed)(parsed)
        if days and (parts := [part for part in rule if part.startswith("BY")]):
            if (rule["FREQ"], parts) != (["WEEKLY"], ["BYDAY"]) or len(rule["BYDAY"]) > 1:
                raise NeedsUser("This series can move to another time of day, but not to other days. " + _ASK_THE_USER)
            rule["BYDAY"] = [WEEKDAY_CODES[(WEEKDAY_CODES.index(rule["BYDAY"][0]) + days) % 7]]
        if "UNTIL" in rule and rule["UNTIL"][0].year < 9000:
            rule["UNTIL"] = [_shifted_until(rule["UNTIL"][0], master, shift)]
        master.add(f"RRULE:{rule.to_ical().decode()}")


def _shifted_until(until: date, master: EventBlock, shift: timedelta) -> date:
    """UNTIL is in UTC if the start has a zone, and else of the start's own kind."""
    moved: date = _like(until, master.start) + shift
    if not isinstance(moved, datetime):
        return moved
    line = master.lines("DTSTART")[0].upper()
    return moved.astimezone(UTC) if "TZID=" in line or line.endswith("Z") else moved.replace(tzinfo=None)


def _like(value: Any, start: date) -> Any:
    """Convert a date or time to the kind of `start`: a date, or a time in its zone."""
    if not isinstance(start, datetime):
        return value.date() if isinstance(value, datetime) else value
    return value.astimezone(start.tzinfo) if isinstance(value, datetime) else datetime.combine(value, start.timetz())


def _same_time(one: date | None, other: date | None) -> bool:
    return one is not None and other is not None and _like(one, other) == other


def _normalized(block: str) -> str:
    """Return a block in the form that `Event.source` has."""
    return next((blocks[0] for blocks in split_series(unfold_lines(unfold(block)))), "")


def _unsupported() -> ToolError:
    return NeedsUser(f"This event is written in a way that cannot be changed safely. {_ASK_THE_USER}")
