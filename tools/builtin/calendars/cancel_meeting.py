from handrail.base.settings import Settings
from handrail.tools.builtin.calendars.booked_meeting import BookedMeeting
from handrail.tools.builtin.calendars.times import Clock
from handrail.tools.builtin.calendars.user_calendar import UserCalendar, needs_calendar
from handrail.tools.definition.context import Context
from handrail.tools.definition.decorator import tool
from handrail.tools.definition.tool import Effect


def _effect(title: str, day: str, series: bool = False, *, settings: Settings) -> Effect:
    calendar = UserCalendar(settings, Clock.of(settings))
    meeting, _ = _plan(title, day, series, calendar)
    lines = [f"Cancel in {calendar.backend.name}", meeting.event.line(calendar.clock), *meeting.details(series)]
    return Effect("\n".join(lines), basis=meeting.basis(), repeatable=False)


@tool(risk="destructive", needs=needs_calendar, effect=_effect, timeout=240)
def cancel_meeting(
    title: str, day: str, series: bool = False, *, settings: Settings, context: Context | None = None
) -> str:
    """Cancel or delete a meeting in the user's calendar.

    Args:
        day: Its day, such as tomorrow or Monday.
        series: True only to cancel all its repetitions too.
    """
    calendar = UserCalendar(settings, Clock.of(settings))
    calendar.backend.check_writable()
    with calendar.locked():
        meeting, text = _plan(title, day, series, calendar)
        meeting.save(text, meeting.basis(), context)
    return "\n".join([f"Cancelled {meeting.event.line(calendar.clock)}", *meeting.details(series)])


def _plan(title: str, day: str, series: bool, calendar: UserCalendar) -> tuple[BookedMeeting, str]:
    meeting = BookedMeeting.find(title, day, calendar)
    return meeting, meeting.series.cancel_all() if series else meeting.series.cancel_one()
