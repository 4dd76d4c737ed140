import hashlib
import secrets
from typing import TYPE_CHECKING

from handrail.base.errors import ToolError
from handrail.base.settings import Settings
from handrail.tools.builtin.calendars.meeting import DEFAULT_MINUTES, Attendees, Meeting, MissingTime
from handrail.tools.builtin.calendars.periods import Period
from handrail.tools.builtin.calendars.times import Clock, Minutes, duration
from handrail.tools.builtin.calendars.user_calendar import UserCalendar, needs_calendar
from handrail.tools.definition.context import Context
from handrail.tools.definition.decorator import tool
from handrail.tools.definition.tool import Effect

if TYPE_CHECKING:
    from handrail.tools.builtin.calendars.events import Agenda

_MAX_CLASHES = 10


def _effect(
    title: str, start: str, minutes: int = 0, attendees: Attendees = "", location: str = "", *, settings: Settings
) -> Effect:
    clock = Clock.of(settings)
    calendar = UserCalendar(settings, clock)
    try:
        meeting = Meeting.checked(title, start, minutes, attendees, location, clock)
    except MissingTime:
        raise ToolError(_suggest_start(start, minutes or DEFAULT_MINUTES, calendar)) from None
    calendar.backend.check_writable()
    found = calendar.clashes(meeting.start, meeting.end)
    clashes = found.events
    lines = [f"Book in {calendar.backend.name}", f"Title: {meeting.title}", f"When: {_describe_time(meeting, clock)}"]
    lines += [f"Where: {meeting.location}"] * bool(meeting.location)
    lines += [f"With: {meeting.people}"] * bool(meeting.people)
    lines += [calendar.backend.invitations] * bool(meeting.addresses)
    lines += [f"Clashes with {event.line(clock)}" for event in clashes[:_MAX_CLASHES]]
    lines += ["No clash." if found.complete else "It may clash with an event that cannot be read."] * (not clashes)
    lines += [f"And with {len(clashes) - _MAX_CLASHES} more."] * (len(clashes) > _MAX_CLASHES)
    warning = None if found.complete else "The calendar has events that cannot be read, so a clash is not ruled out."
    return Effect(
        "\n".join([*lines, *found.notes]),
        reason="The meeting clashes with another event." if clashes else warning,
        basis=_basis(meeting, calendar, found),
    )


# The timeout is longer than those of the requests, whose errors can still say that nothing was booked.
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
    meeting = Meeting.checked(title, start, minutes, attendees, location, clock)
    calendar = UserCalendar(settings, clock)
    # The UID is unique to the call, so a retry of the same call finds its own event and books nothing.
    uid = (context and context.idempotency_key) or secrets.token_hex(16)
    calendar.backend.check_writable()
    with calendar.locked():
        found = calendar.clashes(meeting.start, meeting.end)
        is_retry = any(event.uid == uid for event in found.events)
        if context and context.basis not in (None, _basis(meeting, calendar, found)) and not is_retry:
            raise ToolError("Nothing was booked: the calendar has just changed at that time. Look at it again.")
        if not calendar.backend.add(uid, meeting.as_event(uid, calendar.owner, clock.now)):
            return f"The first attempt had booked {meeting.title} already. It was not booked twice."
    lines = [f"Booked {meeting.title} for {_describe_time(meeting, clock)}."]
    lines += [f"With: {meeting.people}."] * bool(meeting.people)
    lines += [calendar.backend.invitations] * bool(meeting.addresses)
    return "\n".join([*lines, *(f"It clashes with {event.line(clock)}" for event in found.events[:_MAX_CLASHES])])


def _suggest_start(start: str, minutes: int, calendar: UserCalendar) -> str:
    """Ask for a time and name the first free one, since a small model copies whatever time an error shows."""
    clock = calendar.clock
    period = Period.of(start, "", clock)
    for free, _ in period.gaps(calendar.agenda(period.start, period.end).busy, duration(minutes)):
        return f'Give one day and a time. The first free one is start="{clock.local(free):%Y-%m-%d %H:%M}".'
    return f"Give one day and a time. No {minutes} minutes are free {period}. {clock.today_hint}"


def _basis(meeting: Meeting, calendar: UserCalendar, clashes: "Agenda") -> str:
    """Hash what an approval relies on. That includes the times, since "tomorrow" changes at midnight."""
    state = (calendar.backend.name, calendar.owner, meeting.start, meeting.end, clashes.events, clashes.complete)
    return hashlib.sha256(repr(state).encode()).hexdigest()


def _describe_time(meeting: Meeting, clock: Clock) -> str:
    offset = f"UTC{clock.local(meeting.start).isoformat(timespec='seconds')[19:]}"
    zone = clock.zone.name if clock.zone.name in ("UTC", offset) else f"{clock.zone.name}, {offset}"
    return f"{clock.span(meeting.start, meeting.end)} ({zone})"
