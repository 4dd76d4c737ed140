"""Finds the one meeting that a call names by title and day, to move or cancel it."""

import hashlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from handrail.base.errors import ToolError
from handrail.base.text import clip
from handrail.tools.builtin.calendars.ical_text import Resource, unfold
from handrail.tools.builtin.calendars.periods import Period, parse_range
from handrail.tools.builtin.calendars.user_calendar import UserCalendar
from handrail.tools.definition.context import Context
from handrail.tools.definition.tool import QuotingError

if TYPE_CHECKING:
    from handrail.tools.builtin.calendars.events import Event
    from handrail.tools.builtin.calendars.series import Series

_MAX_LISTED = 10


@dataclass(frozen=True)
class BookedMeeting:
    calendar: UserCalendar
    resource: Resource
    event: "Event"
    series: "Series"

    @classmethod
    def find(cls, title: str, day: str, calendar: UserCalendar) -> Self:
        """A whole title wins over a part of one. With several matches or none, the error lists what there is."""
        from handrail.tools.builtin.calendars.events import MARGIN, read_agenda
        from handrail.tools.builtin.calendars.series import Series

        calendar.backend.check_writable()
        clock, wanted = calendar.clock, " ".join(title.casefold().split())
        if not wanted:
            raise ToolError("Give the meeting's title, as list_events shows it.")
        period, (when, _) = Period.of(day, "", clock), parse_range(day, "", clock)
        found, notes = [], []
        for resource in calendar.backend.resources(period.start - MARGIN, period.end + MARGIN):
            agenda = read_agenda([unfold(resource.text)], period.start, period.end, clock, calendar.owner)
            found += [(event, resource) for event in agenda.events]
            notes += agenda.notes
        found.sort(key=lambda each: each[0])
        named = [each for each in found if each[0].title.casefold() == wanted]
        named = named or [each for each in found if wanted in each[0].title.casefold()]
        if when.start is not None and not when.vague:
            named = [each for each in named if each[0].start == period.start]
        if len(named) == 1:
            event, resource = named[0]
            return cls(calendar, resource, event, Series(resource.text, event, clock))
        head = f"{len(named)} meetings fit. Give the title, and in day the date and time of one:"
        if not named:
            head = f"There is no meeting {clip(title, 100)!r} {period}. {clock.today_hint}"
            head += " There are:" * bool(found)
        if calendar.backend.reads_several:
            notes.insert(0, f"[Only the meetings in {calendar.backend.name} can be changed.]")
        listed = [event.line(clock) for event, _ in (named or found)[:_MAX_LISTED]]
        raise QuotingError("\n".join([head, *listed, *notes[:_MAX_LISTED]]))

    @property
    def others(self) -> list[str]:
        """The addresses of the other people in the meeting."""
        people = dict.fromkeys([*self.series.people("ORGANIZER"), *self.series.people("ATTENDEE")])
        return [address for address in people if address != (self.calendar.owner or "").lower()]

    def details(self, whole_series: bool) -> list[str]:
        """Return the lines on how much of a series changes, and on who is affected."""
        lines = []
        if self.series.repeats:
            whole = "This applies to the whole series, past meetings included."
            lines.append(whole if whole_series else "The rest of its series stays as it is.")
        if others := self.others:
            lines.append(f"With: {clip(', '.join(others), 1000)}")
            organizers = [each for each in self.series.people("ORGANIZER") if each in others]
            lines += [f"{clip(each, 100)} organises it. Only this calendar's copy changes." for each in organizers[:1]]
            lines.append(self.calendar.backend.change_notices)
        return lines

    def basis(self, *more: object) -> str:
        """Hash what an approval relies on."""
        state = (self.calendar.backend.name, self.event, self.event.source, more)
        return hashlib.sha256(repr(state).encode()).hexdigest()

    def save(self, text: str, basis: str, context: Context | None) -> None:
        """Store the changed text, unless something is no longer as it was approved. Call it under the lock."""
        if (context and context.basis not in (None, basis)) or not self.calendar.backend.update(self.resource, text):
            raise ToolError("Nothing was changed: the calendar has just changed. Look at it again.")
