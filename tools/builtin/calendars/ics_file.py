"""A calendar in an `.ics` file."""

import os
import re
from datetime import datetime
from pathlib import Path

from handrail.base.errors import NeedsUser, ToolError
from handrail.tools.builtin.calendars.ical_text import MAX_BYTES, Resource, decode_calendar, wrap_event
from handrail.tools.builtin.files import saving
from handrail.tools.builtin.files.workspace import translate_os_errors


class CalendarFile:
    login, invitations = "", "No invitations are sent."
    change_notices = "They are not told."
    reads_several = False

    def __init__(self, path: Path) -> None:
        self._path = Path(os.path.realpath(path))  # so that a link stays a link
        self.name, self.lock_file = str(self._path), self._path.with_name(f".{self._path.name}.lock")
        with translate_os_errors("open", self.name):
            exists = self._path.exists()
            if not (self._path.is_file() if exists else self._path.parent.is_dir() and path.suffix.lower() == ".ics"):
                raise NeedsUser(f"There is no calendar file {self.name}. Correct HANDRAIL_CALENDAR.")
        self.note = "" if exists else f"[The calendar file {path.name} does not exist yet. A booking creates it.]"

    def texts(self, start: datetime, end: datetime) -> list[str]:
        with translate_os_errors("read", self.name):
            data = self._read()
        return [decode_calendar(data, self.name)[0]] if data else []

    def check_writable(self) -> None:
        if self._path.exists() and saving.is_read_only(self._path, self._path.stat()):
            raise ToolError(f"{self.name} is read-only.")

    def add(self, uid: str, event: str) -> bool:
        """Insert the event and keep every other byte. Return False if the UID exists. Call it under the lock."""
        with translate_os_errors("write", self.name):
            old = self._path.stat() if self._path.exists() else None
            data = self._read() or wrap_event("").encode()
            text, encoding = decode_calendar(data, self.name)
            if f"\nUID:{uid}" in text:
                return False
            saving.replace(self._path, self._insert_event(event, data, text, encoding), old)
        return True

    def resources(self, start: datetime, end: datetime) -> list[Resource]:
        with translate_os_errors("read", self.name):
            data = self._read()
        return [Resource(data.decode(decode_calendar(data, self.name)[1], "surrogateescape"))] if data else []

    def update(self, resource: Resource, text: str) -> bool:
        """Replace the file's text, or return False if it has changed since it was read. Call it under the lock."""
        with translate_os_errors("write", self.name):
            data = self._read()
            encoding = decode_calendar(data, self.name)[1]
            if data != resource.text.encode(encoding, "surrogateescape"):
                return False
            saving.replace(self._path, text.encode(encoding, "surrogateescape"), self._path.stat())
        return True

    def _insert_event(self, event: str, data: bytes, text: str, encoding: str) -> bytes:
        last = re.findall(r"(?i)END:VCALENDAR", text[-1000:])[-1]
        position = data.rindex(last.encode(encoding))
        try:
            added = (event if "\r\n" in text[:1000] else event.replace("\r\n", "\n")).encode(encoding)
        except UnicodeEncodeError:
            raise ToolError(f"{self.name} is saved as {encoding}, which lacks some of these characters.") from None
        return data[:position] + added + data[position:]

    def _read(self) -> bytes:
        if not self._path.exists():
            return b""
        if self._path.stat().st_size > MAX_BYTES:
            raise ToolError(f"{self.name} is larger than {MAX_BYTES // 2**20} MiB, the most that is read.")
        data = self._path.read_bytes()
        return data if data.strip() else b""
