"""Searches and fetches mail over IMAP. Folders are opened read-only, so that no message is marked as read."""

import re
import ssl
import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from email.message import EmailMessage
from typing import Any, Self

from imapclient import DELETED, SEEN, IMAPClient, SocketTimeout
from imapclient.exceptions import IMAPClientError, LoginError
from imapclient.imapclient import SENT, _literal

from handrail.base.errors import NeedsUser, ToolError, choices
from handrail.base.settings import Settings
from handrail.tools.builtin.documents.eml import MAX_MAIL_BYTES, parse_mail
from handrail.tools.builtin.documents.limits import too_large
from handrail.tools.builtin.mail.account import Account

INBOX = "INBOX"
TIMEOUT = SocketTimeout(connect=20, read=60)
SEARCH_SECONDS = 60.0
"""Seconds after which a search goes no further back."""
SEARCH_WINDOW = 5_000
"""Messages that one SEARCH covers. That bounds its time, and its reply, which imaplib limits to a megabyte."""
_FETCH_BATCH = 500
_HEADERS = "BODY.PEEK[HEADER.FIELDS (FROM TO SUBJECT MESSAGE-ID IN-REPLY-TO REFERENCES)]"
_DAY = timedelta(days=1)


@dataclass(frozen=True)
class MailId:
    """What a model calls a message, such as `4711-9c2e` in the inbox and `Archive/12-03fa` elsewhere."""

    folder: str
    uid: int
    check: str
    """A checksum of the folder's name and UIDVALIDITY. A server that renumbers a folder changes the latter."""

    @classmethod
    def parse(cls, text: str) -> Self:
        parts = re.fullmatch(r"(?:(.+)/)?([1-9][0-9]{0,9})-([0-9a-f]{4})", text.strip())
        if not parts or int(parts[2]) >= 2**32:
            raise ToolError(f"{text[:100]!r} is not the id of an email. Copy a whole id from search_emails.")
        return cls(parts[1] or INBOX, int(parts[2]), parts[3])

    @property
    def is_in_inbox(self) -> bool:
        return self.folder == INBOX

    def __str__(self) -> str:
        return f"{'' if self.is_in_inbox else f'{self.folder}/'}{self.uid}-{self.check}"


@dataclass(frozen=True)
class Filter:
    terms: Sequence[str] = ()
    """Each has to occur in the headers or the body."""
    sender: str = ""
    unread: bool = False
    start: datetime | None = None
    end: datetime | None = None
    """The first moment that is too late."""

    def includes(self, received: datetime) -> bool:
        return (not self.start or self.start <= received) and (not self.end or received < self.end)


@dataclass(frozen=True)
class Matches:
    uids: list[int]
    """The last one added to the folder comes first."""
    unsearched: int
    """How many older messages the time did not suffice for."""


@dataclass(frozen=True)
class Summary:
    id: MailId
    received: datetime
    unread: bool
    headers: EmailMessage


class Folder:
    """A folder that is open on a connection."""

    def __init__(self, client: IMAPClient, name: str) -> None:
        self._client, self.name = client, name
        status = client.select_folder(name, readonly=True)
        self.count: int = status[b"EXISTS"]
        self._check = f"{zlib.crc32(ascii((name, status.get(b'UIDVALIDITY'))).encode()) & 0xFFFF:04x}"

    def search(self, wanted: Filter) -> Matches:
        """Let the server search, from the newest messages backwards."""
        texts = [("TEXT", term) for term in wanted.terms] + ([("FROM", wanted.sender)] if wanted.sender else [])
        charset = None if all(text.isascii() for _, text in texts) else "UTF-8"  # Exchange knows only ASCII
        criteria: list[Any] = ["UNDELETED", *["UNSEEN"] * wanted.unread]
        # SINCE and BEFORE compare dates in the server's zone, so they get a day's margin.
        if wanted.start:
            criteria += ["SINCE", (wanted.start - _DAY).date()]
        if wanted.end:
            criteria += ["BEFORE", (wanted.end + 2 * _DAY).date()]
        for key, text in texts:
            criteria += [key, _literal(text.encode())]  # IMAPClient would leave ( ) { % and * unquoted
        found: set[int] = set()
        last, deadline = self.count, time.monotonic() + SEARCH_SECONDS
        while last:
            first = max(last - SEARCH_WINDOW, 0) + 1
            uids = set(self._client.search([f"{first}:{last}", *criteria], charset))
            found |= uids - self._outside_period(uids, f"{first}:{last}", wanted)
            last = first - 1
            if time.monotonic() > deadline:
                break
        return Matches(sorted(found, reverse=True), last)

    def _outside_period(self, uids: set[int], window: str, wanted: Filter) -> set[int]:
        """Return the messages that only the margin let in. Times are fetched only near the period's ends."""
        near: set[int] = set()
        if uids and wanted.start:
            near.update(self._client.search([window, "BEFORE", (wanted.start + 2 * _DAY).date()]))
        if uids and wanted.end:
            near.update(self._client.search([window, "SINCE", (wanted.end - _DAY).date()]))
        return {uid for uid, received in self.received(near & uids).items() if not wanted.includes(received)}

    def received(self, uids: Iterable[int]) -> dict[int, datetime]:
        return {uid: _received(data) for uid, data in self._fetch(uids, ["INTERNALDATE"])}

    def summaries(self, uids: Iterable[int]) -> list[Summary]:
        """Fetch a few headers of each message that still exists."""
        return [
            Summary(self._id(uid), _received(data), SEEN not in data[b"FLAGS"], parse_mail(_body(data)))
            for uid, data in self._fetch(uids, ["INTERNALDATE", "FLAGS", _HEADERS])
            if DELETED not in data[b"FLAGS"]
        ]

    def summary(self, wanted: MailId) -> Summary:
        for found in self.summaries([self._uid(wanted)]):
            return found
        raise _missing(wanted)

    def message(self, wanted: MailId) -> bytes:
        uid = self._uid(wanted)
        for _, data in self._fetch([uid], ["RFC822.SIZE"]):
            if data[b"RFC822.SIZE"] > MAX_MAIL_BYTES:
                raise too_large(f"The email {wanted}", f"{MAX_MAIL_BYTES // 10**6} MB")
        for _, data in self._fetch([uid], ["BODY.PEEK[]"]):
            return _body(data)
        raise _missing(wanted)

    def _id(self, uid: int) -> MailId:
        return MailId(self.name, uid, self._check)

    def _uid(self, wanted: MailId) -> int:
        """Refuse an id from another folder, or from before a renumbering: its UID may now name another message."""
        if wanted.check != self._check:
            raise _missing(wanted)
        return wanted.uid

    def _fetch(self, uids: Iterable[int], items: list[str]) -> Iterator[tuple[int, dict[bytes, Any]]]:
        uids = list(uids)
        for start in range(0, len(uids), _FETCH_BATCH):  # servers limit the length of a command
            yield from self._client.fetch(uids[start : start + _FETCH_BATCH], items).items()


class Mailbox:
    """A connection that is logged in."""

    def __init__(self, client: IMAPClient) -> None:
        self._client = client

    def folders(self) -> list[str]:
        return [
            name
            for flags, _, name in self._client.list_folders()
            if {rb"\noselect", rb"\nonexistent"}.isdisjoint(flag.lower() for flag in flags)
        ]

    def open(self, name: str) -> Folder:
        """Open a folder by its name, in any letter case that fits only one. That closes the folder opened before."""
        if name.upper() == INBOX:
            return Folder(self._client, INBOX)
        names = self.folders()
        found = [name] if name in names else [each for each in names if each.casefold() == name.casefold()]
        if len(found) != 1:
            raise ToolError(f"There is no folder {name[:100]!r}. Choose from: {choices(name, names)}.")
        return Folder(self._client, found[0])

    def save_as_sent(self, data: bytes, message_id: str) -> None:
        """Put a message into the folder for sent mail, unless the provider has done so itself."""
        if not (name := self._client.find_special_folder(SENT)):
            raise ToolError("The mailbox has no folder for sent mail.")
        self._client.select_folder(name, readonly=True)
        if not self._client.search(["HEADER", "Message-ID", _literal(message_id.encode())]):
            self._client.append(name, data, [SEEN])


class ImapServer(Account):
    protocol, starttls_port, tls_port = "imap", 143, 993

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls.parse(settings.imap_url, settings.mail_token_command)

    @contextmanager
    def connect(self) -> Iterator[Mailbox]:
        """Log in, and turn each failure of the connection or the server into a `ToolError`."""
        xoauth2, context = self.xoauth2_response(), ssl.create_default_context()
        try:
            client = IMAPClient(self.host, self.port, ssl=not self.uses_starttls, ssl_context=context, timeout=TIMEOUT)
            client.normalise_times = False
            try:
                if self.uses_starttls:
                    if not client.has_capability("STARTTLS"):
                        raise NeedsUser(self.no_starttls())
                    client.starttls(context)
                self._log_in(client, xoauth2)
                yield Mailbox(client)
            finally:
                _log_out(client)
        except (OSError, UnicodeError, IMAPClient.AbortError) as error:
            raise NeedsUser(self.connection_failed(error)) from None
        except IMAPClientError as error:
            raise ToolError(f"{self} refused the request: {self.quote(str(error))}.") from None

    def _log_in(self, client: IMAPClient, xoauth2: str | None) -> None:
        challenges: list[bytes] = []

        def respond(challenge: bytes) -> str | None:
            challenges.append(challenge)  # a second one holds the reason for a refusal, and gets an empty line
            return {1: xoauth2, 2: ""}.get(len(challenges))

        try:
            if xoauth2:
                client.sasl_login("XOAUTH2", respond)
            elif client.has_capability("AUTH=PLAIN"):  # LOGIN takes only ASCII
                client.plain_login(self.user, self.password)
            else:
                client.login(self.user, self.password)
        except LoginError as error:
            details = b" ".join(challenges[1:]).decode(errors="replace")
            raise NeedsUser(self.login_refused(f"{error} {details}")) from None


def _missing(wanted: MailId) -> ToolError:
    return ToolError(f"There is no email {wanted}. Use search_emails to see the ids.")


def _log_out(client: IMAPClient) -> None:
    """Log out and close. Errors are ignored, since the outcome is already known."""
    try:
        client.socket().settimeout(2)
        client.logout()
    except OSError, IMAPClientError:
        with suppress(OSError):
            client.shutdown()


def _received(data: dict[bytes, Any]) -> datetime:
    received: datetime = data.get(b"INTERNALDATE") or datetime.fromtimestamp(0, UTC)
    return received


def _body(data: dict[bytes, Any]) -> bytes:
    """Return the fetched section. Servers differ in how they spell its name."""
    return next((value or b"" for key, value in data.items() if key.startswith(b"BODY[")), b"")
