"""A calendar on a CalDAV server (RFC 4791), or one that is published as an `.ics` address.

It speaks through httpx because installing the `caldav` package replaces urllib3 for the whole environment.
"""

import hashlib
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cached_property
from pathlib import Path
from xml.etree import ElementTree

import httpx

from handrail.base.errors import NeedsUser, ToolError
from handrail.base.secrets import describe
from handrail.base.settings import data_folder
from handrail.base.text import clip
from handrail.tools.builtin.calendars.discovery import (
    CALDAV,
    DAV,
    NAMESPACES,
    PROPERTIES,
    Collection,
    choose,
    find_calendars,
    may_send_password,
    own_calendars,
)
from handrail.tools.builtin.calendars.ical_text import MAX_BYTES, Resource, decode_calendar, wrap_event

TIMEOUT = 20.0
_EVENTS = f"""<c:calendar-query {NAMESPACES}><prop><getetag/><c:calendar-data/></prop><c:filter>
    <c:comp-filter name="VCALENDAR"><c:comp-filter name="VEVENT">{{}}</c:comp-filter></c:comp-filter>
    </c:filter></c:calendar-query>"""
_WITHIN = '<c:time-range start="{:%Y%m%dT%H%M%SZ}" end="{:%Y%m%dT%H%M%SZ}"/>'
_WITH_EXCEPTIONS = '<c:prop-filter name="RECURRENCE-ID"/>'
_FIX = "Correct HANDRAIL_CALENDAR"


class _NotHere(NeedsUser):
    """The server is up and has not refused the login, so another of its paths may work."""


class CalendarServer:
    note, invitations = "", "The server may send them invitations."
    change_notices = "The server may tell them."
    reads_several = False

    def __init__(self, address: str) -> None:
        try:
            url = httpx.URL(address.replace("webcal://", "https://", 1))
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host:
            raise NeedsUser(f"The calendar's URL cannot be read. {_FIX}, as in https://user:password@host/path/.")
        self.login, self._password = url.username, url.password
        self._auth: httpx.Auth | None = httpx.BasicAuth(self.login, self._password) if self.login else None
        self._url = url.copy_with(userinfo=b"")
        self._host = self._url.netloc.decode()
        self._published = address.startswith("webcal://") or url.path.lower().endswith(".ics")

    @cached_property
    def name(self) -> str:
        # The path of a published calendar is its password.
        return self._host if self._published else str(self._collection.copy_with(query=None))

    @property
    def lock_file(self) -> Path:
        data_folder().mkdir(0o700, parents=True, exist_ok=True)
        return data_folder() / f".calendar-{hashlib.sha256(self.name.encode()).hexdigest()[:24]}.lock"

    def texts(self, start: datetime, end: datetime) -> list[str]:
        if not self._published:
            urls = [each.url for each in own_calendars(self._calendars)] or [self._collection]
            return list(dict.fromkeys(each.text for url in urls for each in self._resources_in(url, start, end)))
        with self._translate_errors():
            return [decode_calendar(self._request("GET", self._url)[1], f"The calendar at {self._host}")[0]]

    def resources(self, start: datetime, end: datetime) -> list[Resource]:
        """Return the events that can be changed, which are those of the calendar that bookings go to."""
        return self._resources_in(self._collection, start, end)

    def _resources_in(self, calendar: httpx.URL, start: datetime, end: datetime) -> list[Resource]:
        with self._translate_errors():
            # Recurrences are expanded here, since servers differ in whether and how they do it.
            found = self._query(calendar, _WITHIN.format(start, end))
            # Radicale's search by time goes by where a series was before "this and all following" were moved.
            with suppress(ToolError, ElementTree.ParseError):  # not every server can search by a property
                found += self._query(calendar, _WITH_EXCEPTIONS)
            return list({resource.url: resource for resource in found}.values())

    def _query(self, calendar: httpx.URL, condition: str) -> list[Resource]:
        url, found = self._dav_request("REPORT", calendar, _EVENTS.format(condition), depth=1)
        return [
            Resource(
                text, str(url.join(each.findtext(f"{DAV}href", "").strip())), each.findtext(f".//{DAV}getetag", "")
            )
            for each in found
            if (text := each.findtext(f".//{CALDAV}calendar-data"))
        ]

    def check_writable(self) -> None:
        if self._published:
            raise ToolError("A published calendar can only be read. A change needs a CalDAV URL or a file.")

    def add(self, uid: str, event: str) -> bool:
        """Store the event, or return False if the UID exists. A `ToolError` means that nothing was changed."""
        url = self._collection.copy_with(path=f"{self._collection.path.rstrip('/')}/{uid}.ics")
        return self._write("PUT", url, wrap_event(event), {"If-None-Match": "*"})

    def update(self, resource: Resource, text: str) -> bool:
        """Replace an event, or delete it if `text` has none left. Return False if it has changed since it was read."""
        url, condition = httpx.URL(resource.url), {"If-Match": resource.etag.strip()}
        # A DELETE at the calendar's own URL would remove every event.
        if not resource.etag or url.path.rstrip("/") == self._collection.path.rstrip("/"):
            raise ToolError(f"{self._host} gives the event no URL or ETag of its own, so it cannot be changed safely.")
        if re.search(r"(?im)^BEGIN:VEVENT", text):
            return self._write("PUT", url, re.sub(r"\r?\n", "\r\n", text), condition)  # XML has dropped the CRs
        return self._write("DELETE", url, "", condition)

    def _write(self, method: str, url: httpx.URL, body: str, condition: dict[str, str]) -> bool:
        """Return False if the condition does not hold. A `ToolError` means that nothing was changed."""
        try:
            status = self._send(method, url, body, {"Content-Type": "text/calendar; charset=utf-8", **condition})[
                0
            ].status_code
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:  # after any other, the server may have it
            raise self._unreachable(error) from None
        if status >= 500 and status != 507:  # a proxy says so too when only the reply was lost
            raise RuntimeError(f"{self._host} answered {status}")
        if status >= 300 and status != 412:
            raise self._status_error(status)
        return status != 412

    @cached_property
    def _collection(self) -> httpx.URL:
        """The URL of the calendar that is written."""
        calendars = self._calendars
        if (chosen := choose(calendars)) is None:
            # The host is named too, since iCloud has the calendars on another one.
            listed = ", ".join(f"{each.url.netloc.decode()}{each.url.path} ({each.name})" for each in calendars)
            fix = f"{_FIX} to end in one of: {clip(listed, 2000)}" if calendars else _FIX
            raise NeedsUser(f"The account at {self._host} has {len(calendars)} calendars. {fix}.")
        return chosen.url

    @cached_property
    def _calendars(self) -> list[Collection]:
        """The calendar that the settings name, or all of the account's."""
        calendars = self._discover()
        own = own_calendars(calendars)
        if others := [each.name or each.url.path for each in calendars if each not in own]:
            self.note = f"[Left out, since they are read-only or block no time: {clip(', '.join(others), 300)}.]"
        self.reads_several = len(own) > 1
        return calendars

    def _discover(self) -> list[Collection]:
        if self._url.path == "/":
            with suppress(_NotHere), self._translate_errors():
                if found := find_calendars(self._url.join("/.well-known/caldav"), self._propfind):
                    return found
        with self._translate_errors():
            return find_calendars(self._url, self._propfind)

    def _propfind(self, url: httpx.URL, depth: int) -> tuple[httpx.URL, ElementTree.Element]:
        return self._dav_request("PROPFIND", url, PROPERTIES, depth)

    def _dav_request(self, method: str, url: httpx.URL, body: str, depth: int) -> tuple[httpx.URL, ElementTree.Element]:
        url, data = self._request(method, url, body, {"Depth": str(depth), "Content-Type": "text/xml; charset=utf-8"})
        found = ElementTree.fromstring(data)
        if found.tag != f"{DAV}multistatus":  # such as a login page, which must not pass for an empty calendar
            raise ElementTree.ParseError
        return url, found

    def _request(
        self, method: str, url: httpx.URL, body: str = "", headers: dict[str, str] | None = None
    ) -> tuple[httpx.URL, bytes]:
        for _ in range(5):
            response, data = self._send(method, url, body, headers)
            if response.is_success:
                return url, data
            if not response.has_redirect_location:
                break
            url = url.join(response.headers["Location"].strip())
        raise self._status_error(response.status_code)

    def _send(
        self, method: str, url: httpx.URL, body: str, headers: dict[str, str] | None
    ) -> tuple[httpx.Response, bytes]:
        if self._auth and not may_send_password(self._url, url):
            where = f"{url.scheme}://{url.netloc.decode()}"
            raise NeedsUser(f"{self._host} refers to {where}, which is not sent the password. {_FIX} to name it.")
        deadline, data = time.monotonic() + TIMEOUT, bytearray()
        # Loading the certificates takes longer than a request, and plain HTTP has no use for them.
        options = {"content": body.encode(), "headers": headers, "auth": self._auth, "timeout": TIMEOUT}
        with httpx.stream(method, url, verify=url.scheme == "https", **options) as response:  # type: ignore[arg-type]
            for chunk in response.iter_bytes() if method not in ("PUT", "DELETE") else ():
                data += chunk
                if len(data) > MAX_BYTES or time.monotonic() > deadline:
                    raise ToolError(f"The reply of {self._host} is too large or too slow. Ask for fewer days.")
        wants_digest = response.headers.get("WWW-Authenticate", "").lower().startswith("digest")
        if response.status_code == 401 and wants_digest and isinstance(self._auth, httpx.BasicAuth):
            self._auth = httpx.DigestAuth(self.login, self._password)
            return self._send(method, url, body, headers)
        return response, bytes(data)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except httpx.HTTPError as error:
            raise self._unreachable(error) from None
        except ElementTree.ParseError, httpx.InvalidURL:
            raise _NotHere(f"{self._host} does not answer as a CalDAV server. {_FIX}.") from None

    def _unreachable(self, error: Exception) -> ToolError:
        return ToolError(f"Cannot reach the calendar at {self._host}: {describe(error)}.")

    def _status_error(self, status: int) -> ToolError:
        messages = {
            401: f"refused the login. {_FIX}",
            403: "does not permit this",
            404: f"has no such calendar. {_FIX}",
            405: f"does not answer as a CalDAV server there. {_FIX}",
        }
        kind = ToolError if status == 429 else NeedsUser if status == 401 else _NotHere
        return kind(f"{self._host} {messages.get(status, f'answered {status}')}.")
