"""Decodes and wraps iCalendar text, for both a file and a server."""

import re
from dataclasses import dataclass

from handrail.base.decoding import byte_order_mark, decode
from handrail.base.errors import NeedsUser, ToolError

MAX_BYTES = 100 * 2**20


@dataclass(frozen=True)
class Resource:
    """iCalendar text as it is stored: a whole file, or one event on a server. Undecodable bytes are surrogates."""

    text: str
    url: str = ""
    etag: str = ""


def unfold(text: str) -> str:
    """Join the folded lines of a `Resource`, and with them the characters that a fold has split."""
    return re.sub(r"\r?\n[ \t]", "", text).encode("utf-8", "surrogateescape").decode("utf-8", "replace")


def wrap_event(event: str) -> str:
    return f"BEGIN:VCALENDAR\r\nVERSION:2.0\r\nPRODID:-//Handrail//EN\r\n{event}END:VCALENDAR\r\n"


def decode_calendar(data: bytes, name: str) -> tuple[str, str]:
    """Return the text and its encoding. Lines are unfolded first, since some programs fold inside a character."""
    found = decode(re.sub(rb"\r?\n[ \t]", b"", data) if byte_order_mark(data)[1] == "utf-8" else data)
    if found is None or not re.search(r"(?im)^\ufeff?BEGIN:VCALENDAR", found.text):
        raise NeedsUser(f"{name} is not an iCalendar file. Correct HANDRAIL_CALENDAR.")
    if not re.search(r"(?i)END:VCALENDAR[\s\x00\x1a]*\Z", found.text[-1000:]):
        raise ToolError(f"{name} is cut off: it does not end with END:VCALENDAR.")
    return found.text, found.encoding
