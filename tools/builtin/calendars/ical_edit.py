"""Edits the events of iCalendar text line by line, so that whatever is not changed stays as its program wrote it."""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime
from typing import Any

from handrail.tools.builtin.calendars.ical_text import unfold

EVENT_BLOCK = re.compile(r"^BEGIN:VEVENT\b.*\n(?:(?!(?:BEGIN|END):VEVENT\b).*\n)*+END:VEVENT\b.*\n", re.M | re.I)
_FOLDED_LINE = re.compile(r"[^\n]*\n(?:[ \t][^\n]*\n)*")
_MAX_LINE_LENGTH = 74


class EventBlock:
    """One VEVENT. `parsed` is its component as it was read, with each time in its zone."""

    def __init__(self, text: str, parsed: Any) -> None:
        self.parsed = parsed
        self._lines: list[str] = _FOLDED_LINE.findall(text)
        self._line_end = "\r\n" if text.endswith("\r\n") else "\n"

    def __str__(self) -> str:
        return "".join(self._lines)

    @property
    def start(self) -> Any:
        return self.parsed["DTSTART"].dt

    @property
    def recurrence_id(self) -> Any:
        """For an exception to a series, the time at which the series has it. Else None."""
        return self.parsed["RECURRENCE-ID"].dt if "RECURRENCE-ID" in self.parsed else None

    @property
    def sequence(self) -> int:
        return int(self.parsed.get("SEQUENCE", 0))

    def lines(self, name: str) -> list[str]:
        return [unfold(self._lines[index]).strip() for index in self._indexes(name)]

    def remove(self, *names: str) -> None:
        for name in names:
            for index in reversed(list(self._indexes(name))):
                del self._lines[index]

    def add(self, line: str) -> None:
        """Add a property after the event's others, and before its alarms."""
        parts = [line[at : at + _MAX_LINE_LENGTH] for at in range(0, len(line), _MAX_LINE_LENGTH)]
        end = next(at for at, each in enumerate(self._lines) if at and re.match("BEGIN:|END:", each, re.I))
        self._lines.insert(end, f"{self._line_end} ".join(parts) + self._line_end)

    def time_line(self, name: str, value: date) -> str:
        """Return a property with this time, in the zone and the form of the event's DTSTART."""
        head, _, own = self.lines("DTSTART")[0].rpartition(":")
        head = name + head[len("DTSTART") :]
        if not isinstance(self.start, datetime):
            return f"{head}:{value:%Y%m%d}"
        assert isinstance(value, datetime)
        return f"{head}:{value.astimezone(self.start.tzinfo):%Y%m%dT%H%M%S}{'Z' * own.endswith('Z')}"

    def set_times(self, start: date, end: date) -> None:
        lines = self.time_line("DTSTART", start), self.time_line("DTEND", end)
        self.remove("DTSTART", "DTEND", "DURATION")
        for line in lines:
            self.add(line)

    def mark_changed(self, now: datetime) -> None:
        """Make this the newest version, or other programs would keep their copy."""
        self.remove("SEQUENCE", "DTSTAMP", "LAST-MODIFIED")
        self.add(f"SEQUENCE:{self.sequence + 1}")
        for name in ("DTSTAMP", "LAST-MODIFIED"):
            self.add(f"{name}:{now.astimezone(UTC):%Y%m%dT%H%M%SZ}")

    def _indexes(self, name: str) -> Iterator[int]:
        """Yield where the event has this property. An alarm's properties, such as its DURATION, do not count."""
        depth = 0
        for index, line in enumerate(self._lines):
            found = re.split("[:;]", unfold(line), maxsplit=1)[0].upper()
            depth += (found == "BEGIN") - (found == "END")
            if depth == 1 and found == name:
                yield index
