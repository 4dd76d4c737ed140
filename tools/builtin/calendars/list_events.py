from datetime import timedelta

from handrail.base.settings import Settings
from handrail.tools.builtin.calendars.periods import Period
from handrail.tools.builtin.calendars.times import Clock
from handrail.tools.builtin.calendars.user_calendar import UserCalendar, needs_calendar
from handrail.tools.builtin.pages import check_page, with_footer
from handrail.tools.definition.decorator import tool

_PAGE_EVENTS = 50


@tool(risk="read", needs=needs_calendar)
def list_events(start: str = "", end: str = "", page: int = 1, *, settings: Settings) -> str:
    """List the meetings and appointments of a day in the user's calendar.

    Args:
        start: The day as the user said it, such as tomorrow, Monday or next week.
    """
    clock = Clock.of(settings)
    period = Period.of(start, end, clock)
    agenda = UserCalendar(settings, clock).agenda(period.start, period.end)
    pages = (len(agenda.events) - 1) // _PAGE_EVENTS + 1 or 1
    check_page(page, pages)
    lines = [event.line(clock) for event in agenda.events[(page - 1) * _PAGE_EVENTS : page * _PAGE_EVENTS]]
    # A small model cannot tell from today's date which day is tomorrow.
    when = f"tomorrow, {period}" if period.days == [clock.today + timedelta(days=1)] else str(period)
    head = f"Events {when} ({clock.zone.name}):" if lines else f"No events {when}."
    return with_footer("\n".join([f"{clock.today_hint} {head}", *lines, *agenda.notes]), page, pages)
