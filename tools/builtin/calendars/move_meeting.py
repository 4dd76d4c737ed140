from dataclasses import dataclass, replace
from datetime import datetime
from typing import TYPE_CHECKING

from handrail.base.errors import ToolError
from handrail.base.settings import Settings
from handrail.tools.builtin.calendars.booked_meeting import BookedMeeting
from handrail.tools.builtin.calendars.days import Days
from handrail.tools.builtin.calendars.meeting import meeting_times
from handrail.tools.builtin.calendars.times import Clock, Minutes
from handrail.tools.builtin.calendars.user_calendar import UserCalendar, needs_calendar
from handrail.tools.definition.context import Context
from handrail.tools.definition.decorator import tool
from handrail.tools.definition.tool import Effect

if TYPE_CHECKING:
    from handrail.tools.builtin.calendars.events import Agenda, Event

_MAX_CLASHES = 10


@dataclass(frozen=True)
class _Move:
    meeting: BookedMeeting
    moved: "Event"
    whole_series: bool
    clashes: "Agenda"
    text: str

    @property
    def basis(self) -> str:
        return self.meeting.basis(self.moved, self.clashes.events, self.clashes.complete)

    def lines(self) -> list[str]:
        clock, clashes = self.meeting.calendar.clock, self.clashes.events
        lines = [f"From {self.meeting.event.line(clock)}", f"To {self.moved.line(clock)}"]
        lines += [f"Times are in {clock.zone.name}.", *self.meeting.details(self.whole_series)]
        lines += [f"Clashes with {event.line(clock)}" for event in clashes[:_MAX_CLASHES]]
        lines += [f"And with {len(clashes) - _MAX_CLASHES} more."] * (len(clashes) > _MAX_CLASHES)
        return lines + ["Clashes were checked for 400 days ahead."] * self.whole_series + self.clashes.notes


def _effect(title: str, day: str, to: str, minutes: int = 0, series: bool = False, *, settings: Settings) -> Effect:
    calendar = UserCalendar(settings, Clock.of(settings))
    move = _plan(title, day, to, minutes, series, calendar)
    reasons = {
        "The meeting would clash with another event.": bool(move.clashes.events),
        "The calendar has events that cannot be read, so a clash is not ruled out.": not move.clashes.complete,
        "A whole series would move.": move.whole_series,
        "Other people are in the meeting.": bool(move.meeting.others),
        # A permission names a title, and must not reach a meeting that only contains it.
        "The call gives only a part of the meeting's title.": title.casefold() != move.moved.title.casefold(),
    }
    return Effect(
        "\n".join([f"Move in {calendar.backend.name}", *move.lines()]),
        reason=next((reason for reason, applies in reasons.items() if applies), None),
        basis=move.basis,
    )


@tool(risk="write", targets=["title"], needs=needs_calendar, effect=_effect, timeout=240)
def move_meeting(
    title: str,
    day: str,
    to: str,
    minutes: Minutes = 0,
    series: bool = False,
    *,
    settings: Settings,
    context: Context | None = None,
) -> str:
    """Move or reschedule a meeting that is already in the user's calendar.

    Args:
        day: Its day until now, such as tomorrow or Monday.
        to: The new day or time, or both.
        minutes: Only to change its length.
        series: True only to move all its repetitions too.
    """
    calendar = UserCalendar(settings, Clock.of(settings))
    calendar.backend.check_writable()
    with calendar.locked():
        move = _plan(title, day, to, minutes, series, calendar)
        move.meeting.save(move.text, move.basis, context)
    return "\n".join(["Moved the meeting.", *move.lines()])


def _plan(title: str, day: str, to: str, minutes: int, series: bool, calendar: UserCalendar) -> _Move:
    meeting = BookedMeeting.find(title, day, calendar)
    event, whole = meeting.event, series and meeting.series.repeats
    start, end = _new_times(event, to, minutes, calendar.clock)
    if (start, end) == (event.start, event.end):
        raise ToolError(f"The meeting is already at {calendar.clock.span(start, end)}. Nothing was changed.")
    text = meeting.series.move_all(start, end) if whole else meeting.series.move_one(start, end)
    spans = [(start, end)]
    if whole:
        spans += [(each.start, each.end) for each in meeting.series.occurrences(start) if each.end > calendar.clock.now]
    found = calendar.clashes_with(spans)
    others = [each for each in found.events if not (each.source == event.source if whole else each == event)]
    return _Move(meeting, replace(event, start=start, end=end), whole, replace(found, events=others), text)


def _new_times(event: "Event", to: str, minutes: int, clock: Clock) -> tuple[datetime, datetime]:
    """Return the new start and end. Whichever of day, time and length the call leaves out stays as it is."""
    when, old = clock.parse(to), clock.local(event.start)
    days = when.days or Days(old.date(), old.date())
    if event.all_day:
        if when.start or minutes or days.first != days.last:
            raise ToolError("That event lasts all day. Give only its new first day.")
        return clock.at(days.first), clock.at(days.first + (clock.local(event.end).date() - old.date()))
    when = replace(when, days=days, start=old.time() if when.start is None else when.start)
    return meeting_times(when, minutes, clock, event.end - event.start)
