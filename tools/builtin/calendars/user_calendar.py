"""The calendar that the settings name, whether it is a file or on a server."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import datetime
from email.utils import parseaddr
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING

from handrail.base.errors import ToolError
from handrail.base.settings import Settings
from handrail.tools.builtin.calendars.ics_file import CalendarFile
from handrail.tools.builtin.calendars.times import Clock
from handrail.tools.builtin.files.workspace import translate_os_errors

if TYPE_CHECKING:
    from handrail.tools.builtin.calendars.events import Agenda

_LOCK_TIMEOUT = 60


def needs_calendar(settings: Settings) -> str | None:
    return None if settings.calendar else "Set HANDRAIL_CALENDAR to an .ics file or a CalDAV URL."


class UserCalendar:
    def __init__(self, settings: Settings, clock: Clock) -> None:
        from handrail.tools.builtin.calendars.caldav import CalendarServer

        where = settings.calendar.get_secret_value() if settings.calendar else ""
        self.backend = CalendarServer(where) if "://" in where else CalendarFile(Path(where))
        self.clock, login = clock, self.backend.login
        self.owner = (login if "@" in login else parseaddr(settings.mail_from or "")[1]) or None
        """The user's own mail address."""

    def agenda(self, start: datetime, end: datetime) -> "Agenda":
        from handrail.tools.builtin.calendars.events import MARGIN, read_agenda

        agenda = read_agenda(self.backend.texts(start - MARGIN, end + MARGIN), start, end, self.clock, self.owner)
        agenda.notes[:0] = filter(None, [self.backend.note])
        return agenda

    def clashes(self, start: datetime, end: datetime) -> "Agenda":
        found = self.agenda(start, end)
        return replace(found, events=[event for event in found.events if event.busy and event.end > event.start])

    def clashes_with(self, spans: Sequence[tuple[datetime, datetime]]) -> "Agenda":
        """Like `clashes`, for several starts and ends. The calendar is read once."""
        starts, ends = zip(*sorted(spans), strict=True)
        latest_ends = list(accumulate(ends, max))
        found = self.clashes(starts[0], latest_ends[-1])
        events = [each for each in found.events if latest_ends[bisect_left(starts, each.end) - 1] > each.start]
        return replace(found, events=events)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other threads and processes from booking between a check for clashes and the booking itself."""
        from filelock import FileLock, Timeout

        with ExitStack() as stack:
            with translate_os_errors("write", self.backend.name):
                try:
                    stack.enter_context(FileLock(self.backend.lock_file, timeout=_LOCK_TIMEOUT))
                except Timeout:
                    raise ToolError(f"Another booking has locked {self.backend.name}. Try again later.") from None
            yield
