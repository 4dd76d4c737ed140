import hashlib
import secrets
from dataclasses import replace
from typing import TYPE_CHECKING

from handrail.base.errors import ToolError
from handrail.base.settings import Settings
from handrail.tools.builtin.calendars.meeting import USUAL_MINUTES, Attendees, Meeting, NoTime
from handrail.tools.builtin.calendars.periods import Period
from handrail.tools.builtin.calendars.source import Source, locked, look_up, needs_calendar, own_address, source_of
from handrail.tools.builtin.calendars.times import Clock, Minutes, length
from handrail.tools.definition.decorator import tool
from handrail.tools.definition.tool import Context, Effect

if TYPE_CHECKING:
    from handrail.tools.builtin.calendars.events import Agenda

_MOST_CLASHES = 10


def _effect(
    title: str, start: str, minutes: int = 0, attendees: Attendees = "", location: str = "", *, settings: Settings
) -> Effect:
    clock, source = Clock.of(settings), source_of(settings)
    try:
        meeting = Meeting.checked(title, start, minutes, attendees, location, clock)
    except NoTime:
        raise ToolError(_proposal(start, minutes or USUAL_MINUTES, source, clock, settings)) from None
    source.check_writable()
    found = _clashes(meeting, source, clock, settings)
    clashes = found.events
    lines = [f"Book in {source.name}", f"Title: {meeting.title}", f"When: {_when(meeting, clock)}"]
    lines += [f"Where: {meeting.location}"] * bool(meeting.location)
    lines += [f"With: {meeting.people}"] * bool(meeting.people) + [source.invitations] * bool(meeting.addresses)
    lines += [f"Clashes with {event.line(clock)}" for event in clashes[:_MOST_CLASHES]]
    lines += ["No clash." if found.whole else "It may clash with an event that cannot be read."] * (not clashes)
    lines += [f"And with {len(clashes) - _MOST_CLASHES} more."] * (len(clashes) > _MOST_CLASHES)
    doubt = None if found.whole else "The calendar has events that cannot be read, so a clash is not ruled out."
    return Effect(
        "\n".join([*lines, *found.notes]),
        reason="The meeting clashes with another event." if clashes else doubt,
        basis=_basis(meeting, source, found, settings),
    )


# The timeout outlasts those of the requests, which can still tell that nothing was booked.
@tool(risk="write", targets=["attendees"], needs=needs_calendar, effect=_effect, timeout=240)
def book_meeting(
    title: str,
    start: str,
    minutes: Minutes = 0,
    attendees: Attendees = "",
    location: str = "",
    *,
    settings: Settings,
    context: Context | None = None,
) -> str:
    """Book, schedule or put a meeting or appointment in the user's calendar.

    Args:
        start: The day and time, from the user or from find_free_time.
        minutes: The length. An hour is 60.
        attendees: Their email addresses or names.
    """
    clock = Clock.of(settings)
    meeting, source = Meeting.checked(title, start, minutes, attendees, location, clock), source_of(settings)
    # Each call has a UID of its own. Only a second attempt at this very call meets it again, and books nothing.
    uid = (context and context.idempotency_key) or secrets.token_hex(16)
    source.check_writable()
    with locked(source):
        found = _clashes(meeting, source, clock, settings)
        again = any(event.uid == uid for event in found.events)
        if context and context.basis not in (None, _basis(meeting, source, found, settings)) and not again:
            raise ToolError("Nothing was booked: the calendar has just changed at that time. Look at it again.")
        if not source.add(uid, meeting.as_event(uid, own_address(source, settings), clock.now)):
            return f"The first attempt had booked {meeting.title} already. It was not booked twice."
    lines = [f"Booked {meeting.title} for {_when(meeting, clock)}."]
    lines += [f"With: {meeting.people}."] * bool(meeting.people) + [source.invitations] * bool(meeting.addresses)
    return "\n".join([*lines, *(f"It clashes with {event.line(clock)}" for event in found.events[:_MOST_CLASHES])])


def _proposal(start: str, minutes: int, source: Source, clock: Clock, settings: Settings) -> str:
    """A small model copies whatever time an error shows, so that has to be a free one."""
    period = Period.of(start, "", clock)
    events = look_up(source, period.start, period.end, clock, settings).events
    for free, _ in period.gaps([(event.start, event.end) for event in events if event.busy], length(minutes)):
        return f'Give one day and a time. The first free one is start="{clock.local(free):%Y-%m-%d %H:%M}".'
    return f"Give one day and a time. No {minutes} minutes are free {period}. {clock.told}"


def _clashes(meeting: Meeting, source: Source, clock: Clock, settings: Settings) -> "Agenda":
    found = look_up(source, meeting.start, meeting.end, clock, settings)
    return replace(found, events=[event for event in found.events if event.busy and event.end > event.start])


def _basis(meeting: Meeting, source: Source, clashes: "Agenda", settings: Settings) -> str:
    """The times are part of it, because "tomorrow" is another day when the yes comes after midnight."""
    state = (source.name, own_address(source, settings), meeting.start, meeting.end, clashes.events, clashes.whole)
    return hashlib.sha256(repr(state).encode()).hexdigest()


def _when(meeting: Meeting, clock: Clock) -> str:
    offset = f"UTC{clock.local(meeting.start).isoformat(timespec='seconds')[19:]}"
    zone = clock.zone.name if clock.zone.name in ("UTC", offset) else f"{clock.zone.name}, {offset}"
    return f"{clock.span(meeting.start, meeting.end)} ({zone})"
