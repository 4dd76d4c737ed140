"""Hands a message to a mail server, and tells "not sent" from "may have been sent"."""

import base64
import smtplib
import ssl
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Self

from handrail.base.errors import NeedsUser, ToolError
from handrail.base.settings import Settings
from handrail.tools.builtin.mail.account import Account, to_base64
from handrail.tools.builtin.mail.message import Mail, with_ascii_domain
from handrail.tools.definition.tool import QuotingError

STEP_TIMEOUT = 20.0
"""Seconds for each reply before the message itself."""
PREPARE_TIMEOUT = 40.0
"""Seconds after which no further recipient, and no message, is offered."""
DATA_TIMEOUT = 40.0
_SLOWEST_UPLOAD = 150_000
"""Bytes a second. A large message gets that much more time."""
_QUIT_TIMEOUT = 2.0
# The default would reveal this machine's name, and looking that up can take half a minute.
_EHLO_NAME = "[127.0.0.1]"


class DeliveryUnknown(Exception):
    """The server got the message, or a part of it, and did not say whether it accepted it."""


class Server(Account):
    protocol, starttls_port, tls_port, relay_port = "smtp", 587, 465, 25

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls.parse(settings.smtp_url, settings.mail_token_command)

    def send(self, mail: Mail) -> None:
        """Send to all recipients or to none. A `ToolError` means that nothing was sent."""
        data = mail.as_bytes()
        with self._session() as client:
            self._check_size(client, len(data))
            self._send_envelope(client, mail, time.monotonic() + PREPARE_TIMEOUT)
            self._deliver(client, data)

    def check(self) -> None:
        """Connect and log in, without sending anything. Raises `ToolError`."""
        with self._session():
            pass

    @contextmanager
    def _session(self) -> Iterator[smtplib.SMTP]:
        try:
            xoauth2 = self.xoauth2_response()
        except ToolError as error:
            raise ToolError(f"Nothing was sent. {error}") from error
        try:
            client = self._connect()
            try:
                self._log_in(client, xoauth2)
                yield client
            finally:
                _hang_up(client)
        except smtplib.SMTPAuthenticationError as error:
            reason = (
                error.smtp_error.decode(errors="replace") if isinstance(error.smtp_error, bytes) else error.smtp_error
            )
            raise NeedsUser(f"Nothing was sent. {self.login_refused(f'{error.smtp_code} {reason}')}") from None
        except (OSError, UnicodeError) as error:
            raise NeedsUser(f"Nothing was sent. {self.connection_failed(error)}") from None

    def _connect(self) -> smtplib.SMTP:
        if not self.uses_starttls:
            context = ssl.create_default_context()  # smtplib's own default verifies nothing
            return smtplib.SMTP_SSL(self.host, self.port, _EHLO_NAME, timeout=STEP_TIMEOUT, context=context)
        return smtplib.SMTP(self.host, self.port, _EHLO_NAME, timeout=STEP_TIMEOUT)

    def _log_in(self, client: smtplib.SMTP, xoauth2: str | None) -> None:
        client.ehlo_or_helo_if_needed()
        if not self.user:
            return
        if self.uses_starttls:
            if not client.has_extn("starttls"):
                raise NeedsUser(f"Nothing was sent. {self.no_starttls()}")
            client.starttls(context=ssl.create_default_context())
            client.ehlo()
        if xoauth2:
            _authenticate(client, "XOAUTH2", xoauth2)
        elif (self.user + self.password).isascii():
            client.login(self.user, self.password)
        else:  # smtplib can only log in with ASCII
            _authenticate(client, "PLAIN", self.plain_response)

    def _check_size(self, client: smtplib.SMTP, size: int) -> None:
        """Refuse before the upload. A server may hang up in the middle of it, which would leave the outcome open."""
        limit = client.esmtp_features.get("size", "")
        if limit.isdecimal() and 0 < int(limit) < size:
            raise ToolError(f"Nothing was sent. The mail has {size:,} bytes, and {self} takes {int(limit):,} at most.")

    def _send_envelope(self, client: smtplib.SMTP, mail: Mail, deadline: float) -> None:
        if mail.needs_utf8 and not client.has_extn("smtputf8"):
            raise ToolError(f"Nothing was sent. {self} takes only addresses with ASCII before the @.")
        sender = with_ascii_domain(mail.sender).addr_spec if mail.sender else ""
        code, reply = client.mail(sender, ["SMTPUTF8", "BODY=8BITMIME"] if mail.needs_utf8 else [])
        if code != 250:
            fix = "HANDRAIL_SMTP_URL needs a login." if code == 530 else "HANDRAIL_MAIL_FROM may be wrong."
            raise self._refusal(f"the sender {sender}", code, reply, f"The setting {fix}")
        # `sendmail` would deliver to the others when one is refused, which is not what was approved.
        for recipient in mail.all_recipients:
            code, reply = client.rcpt(with_ascii_domain(recipient).addr_spec)
            if code not in (250, 251):
                raise self._refusal(recipient.addr_spec, code, reply, "Correct that address or leave it out.")
            if time.monotonic() > deadline:
                raise TimeoutError("timed out")

    def _deliver(self, client: smtplib.SMTP, data: bytes) -> None:
        _set_timeout(client, DATA_TIMEOUT + len(data) / _SLOWEST_UPLOAD)
        try:
            code, reply = client.data(data)
        except smtplib.SMTPDataError as error:  # raised before any of the message is sent
            raise self._refusal("the message", error.smtp_code, error.smtp_error) from None
        except OSError:
            code, reply = -1, b""
        if 400 <= code < 600:
            raise self._refusal("the message", code, reply)
        if not 200 <= code < 300:
            raise DeliveryUnknown(f"{self} did not confirm the mail. It may have been sent.")

    def _refusal(self, what: str, code: int, reply: bytes | str, fix: str = "") -> ToolError:
        fix = "It may work later." if 400 <= code < 500 else fix
        message = f"Nothing was sent. The server refused {what} ({code} {self.quote(reply)}). {fix}"
        return QuotingError(message.strip())  # a relay may pass on the words of the recipient's own server


def _authenticate(client: smtplib.SMTP, mechanism: str, response: str) -> None:
    """Log in by SASL. The response has a line of its own, since a token can be too long for a command."""
    details = b""
    code, reply = client.docmd("AUTH", mechanism)
    if code == 334:
        code, reply = client.docmd(to_base64(response))
    if code == 334:  # XOAUTH2 gives its reason in a second challenge, which gets an empty line
        with suppress(ValueError):
            details = base64.b64decode(reply)
        code, reply = client.docmd("")
    if code != 235:
        raise smtplib.SMTPAuthenticationError(code, b" ".join([reply, details]))


def _set_timeout(client: smtplib.SMTP, seconds: float) -> None:
    if client.sock:
        client.sock.settimeout(seconds)


def _hang_up(client: smtplib.SMTP) -> None:
    """Send QUIT and close. Errors are ignored, since the outcome of the mail is already known."""
    with suppress(OSError), closing(client):
        _set_timeout(client, _QUIT_TIMEOUT)
        client.quit()
