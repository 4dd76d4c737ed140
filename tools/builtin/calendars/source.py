"""What the calendar tools need of a calendar, and which one the settings name."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from handrail.base.decoding import byte_order_mark, decode
from handrail.base.errors import ToolError
from handrail.base.settings import Settings
from handrail.tools.builtin.calendars.times import Clock
from handrail.tools.builtin.files.workspace import explained

if TYPE_CHECKING:
    from handrail.tools.builtin.calendars.events import Agenda

LARGEST = 100 * 2**20
"""Bytes of a file, or of a server's reply."""
_LOCK_SECONDS = 60


class Source(Protocol):
    login: str
    note: str
    """What a reader should know of it, if anything."""
    invitations: str
    """What happens to the attendees."""

    @property
    def name(self) -> str:
        """For a person, without the password."""

    @property
    def lock_file(self) -> Path:
        """The same for all who book in this calendar from this machine."""

    def texts(self, start: datetime, end: datetime) -> list[str]:
        """iCalendar texts that hold at least the events of that time."""

    def check_writable(self) -> None: ...

    def add(self, uid: str, event: str) -> bool:
        """Under `locked`. False if it holds that UID already. A `ToolError` means that nothing was changed."""


def needs_calendar(settings: Settings) -> str | None:
    return None if settings.calendar else "Set HANDRAIL_CALENDAR to an .ics file or a CalDAV URL."


def source_of(settings: Settings) -> Source:
    from handrail.tools.builtin.calendars.file import CalendarFile
    from handrail.tools.builtin.calendars.server import CalendarServer

    where = settings.calendar.get_secret_value() if settings.calendar else ""
    return CalendarServer(where) if "://" in where else CalendarFile(Path(where))


def own_address(source: Source, settings: Settings) -> str | None:
    from email.utils import parseaddr

    address = source.login if "@" in source.login else parseaddr(settings.mail_from or "")[1]
    return address or None


def look_up(source: Source, start: datetime, end: datetime, clock: Clock, settings: Settings) -> "Agenda":
    from handrail.tools.builtin.calendars.events import MARGIN, agenda

    found = agenda(source.texts(start - MARGIN, end + MARGIN), start, end, clock, own_address(source, settings))
    return replace(found, notes=[*filter(None, [source.note]), *found.notes])


@contextmanager
def locked(source: Source) -> Iterator[None]:
    """Between threads and processes, so that nobody books between a look at the calendar and a booking."""
    from filelock import FileLock, Timeout

    with ExitStack() as stack:
        with explained("write", source.name):
            try:
                stack.enter_context(FileLock(source.lock_file, timeout=_LOCK_SECONDS))
            except Timeout:
                raise ToolError(f"Another booking has locked {source.name}. Try again later.") from None
        yield


def wrapped(event: str) -> str:
    return f"BEGIN:VCALENDAR\r\nVERSION:2.0\r\nPRODID:-//Handrail//EN\r\n{event}END:VCALENDAR\r\n"


def decoded(data: bytes, name: str) -> tuple[str, str]:
    """The text and its encoding. Long lines are joined first, since programs fold them inside a character."""
    found = decode(re.sub(rb"\r?\n[ \t]", b"", data) if byte_order_mark(data)[1] == "utf-8" else data)
    if found is None or not re.search(r"(?im)^\ufeff?BEGIN:VCALENDAR", found.text):
        raise ToolError(f"{name} is not an iCalendar file. The user must correct HANDRAIL_CALENDAR.")
    if not re.search(r"(?i)END:VCALENDAR[\s\x00\x1a]*\Z", found.text[-1000:]):
        raise ToolError(f"{name} is cut off: it does not end with END:VCALENDAR.")
    return found.text, found.encoding
