"""Hands a message to a mail server, and tells "not sent" from "may have been sent"."""

import base64
import smtplib
import ssl
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import unquote, urlsplit

from handrail.base.errors import ToolError
from handrail.base.secrets import MASK
from handrail.tools.builtin.mail.message import Mail, with_ascii_domain
from handrail.tools.definition.tool import QuotingError

STEP_TIMEOUT = 20.0
"""Seconds for each reply before the message itself."""
PREPARE_TIMEOUT = 40.0
"""Seconds after which no further recipient, and no message, is offered."""
DATA_TIMEOUT = 40.0
_QUIT_TIMEOUT = 2.0
# The default would reveal this machine's name, and looking that up can take half a minute.
_EHLO_NAME = "[127.0.0.1]"


class DeliveryUnknown(Exception):
    """The server got the message, or a part of it, and did not say whether it accepted it."""


@dataclass(frozen=True)
class Server:
    scheme: str
    host: str
    port: int
    user: str = field(repr=False)
    password: str = field(repr=False)

    @classmethod
    def parse(cls, url: str) -> Self:
        with suppress(ValueError):  # its message may quote the password
            parts = urlsplit(url.strip())
            user, password = unquote(parts.username or ""), unquote(parts.password or "")
            port = parts.port or (465 if parts.scheme == "smtps" else 587 if user else 25)
            is_valid = not (parts.path.strip("/") or parts.query or parts.fragment) and bool(user) == bool(password)
            if parts.scheme in ("smtp", "smtps") and parts.hostname and is_valid:
                return cls(parts.scheme, parts.hostname, port, user, password)
        raise ToolError(
            "HANDRAIL_SMTP_URL is malformed. The user must set it like smtp://user:password@host:587 or "
            "smtps://user:password@host:465, with special characters percent-encoded."
        )

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}"

    def send(self, mail: Mail) -> None:
        """Send to all recipients or to none. A `ToolError` means that nothing was sent."""
        data = mail.as_bytes()
        deadline = time.monotonic() + PREPARE_TIMEOUT
        with self._session() as client:
            self._send_envelope(client, mail, deadline)
            self._deliver(client, data)

    def check(self) -> None:
        """Connect and log in, without sending anything. Raises `ToolError`."""
        with self._session():
            pass

    @contextmanager
    def _session(self) -> Iterator[smtplib.SMTP]:
        try:
            client = self._connect()
            try:
                self._log_in(client)
                yield client
            finally:
                _hang_up(client)
        except (OSError, UnicodeError) as error:
            raise ToolError(f"Nothing was sent. {self._explain(error)}") from None

    def _connect(self) -> smtplib.SMTP:
        if self.scheme == "smtps":
            context = ssl.create_default_context()  # smtplib's own default verifies nothing
            return smtplib.SMTP_SSL(self.host, self.port, _EHLO_NAME, timeout=STEP_TIMEOUT, context=context)
        return smtplib.SMTP(self.host, self.port, _EHLO_NAME, timeout=STEP_TIMEOUT)

    def _log_in(self, client: smtplib.SMTP) -> None:
        client.ehlo_or_helo_if_needed()
        if not self.user:
            return
        if self.scheme == "smtp":
            if not client.has_extn("starttls"):
                raise ToolError(
                    f"Nothing was sent. {self} offers no STARTTLS, and a password is never sent unencrypted. "
                    "The user must set HANDRAIL_SMTP_URL to smtps://, or to a relay without a login."
                )
            client.starttls(context=ssl.create_default_context())
            client.ehlo()
        if (self.user + self.password).isascii():
            client.login(self.user, self.password)
        else:  # smtplib can only log in with ASCII
            token = base64.b64encode(f"\0{self.user}\0{self.password}".encode()).decode()
            code, reply = client.docmd("AUTH", f"PLAIN {token}")
            if code != 235:
                raise smtplib.SMTPAuthenticationError(code, reply)

    def _send_envelope(self, client: smtplib.SMTP, mail: Mail, deadline: float) -> None:
        if mail.needs_utf8 and not client.has_extn("smtputf8"):
            raise ToolError(f"Nothing was sent. {self} takes only addresses with ASCII before the @.")
        sender = with_ascii_domain(mail.sender).addr_spec if mail.sender else ""
        code, reply = client.mail(sender, ["SMTPUTF8", "BODY=8BITMIME"] if mail.needs_utf8 else [])
        if code != 250:
            fix = "put a login into HANDRAIL_SMTP_URL" if code == 530 else "check HANDRAIL_MAIL_FROM"
            raise self._refusal(f"the sender {sender}", code, reply, f"The user must {fix}.")
        # `sendmail` would deliver to the others when one is refused, which is not what was approved.
        for recipient in mail.recipients:
            code, reply = client.rcpt(with_ascii_domain(recipient).addr_spec)
            if code not in (250, 251):
                raise self._refusal(recipient.addr_spec, code, reply, "Correct that address or leave it out.")
            if time.monotonic() > deadline:
                raise TimeoutError("timed out")

    def _deliver(self, client: smtplib.SMTP, data: bytes) -> None:
        _set_timeout(client, DATA_TIMEOUT)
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
        message = f"Nothing was sent. The server refused {what} ({code} {self._quote(reply)}). {fix}"
        return QuotingError(message.strip())  # a relay may pass on the words of the recipient's own server

    def _explain(self, error: Exception) -> str:
        if isinstance(error, smtplib.SMTPAuthenticationError):  # its text may echo the login, encoded
            return f"{self} refused the login ({error.smtp_code}). The user must check it in HANDRAIL_SMTP_URL."
        if isinstance(error, ssl.SSLCertVerificationError):
            return (
                f"The certificate of {self} is not trusted: {error.verify_message}. "
                "The user must check the host in HANDRAIL_SMTP_URL, or name its authority in SSL_CERT_FILE."
            )
        return (
            f"The connection to {self} failed: {self._quote(str(error))}. "
            "The user must check HANDRAIL_SMTP_URL: usually smtp:// for port 587, smtps:// for port 465."
        )

    def _quote(self, text: bytes | str) -> str:
        text = text.decode(errors="replace") if isinstance(text, bytes) else text
        return " ".join((text.replace(self.password, MASK) if self.password else text).split())[:200].rstrip(".")


def _set_timeout(client: smtplib.SMTP, seconds: float) -> None:
    if client.sock:
        client.sock.settimeout(seconds)


def _hang_up(client: smtplib.SMTP) -> None:
    """Send QUIT and close. Errors are ignored, since the outcome of the mail is already known."""
    with suppress(OSError), closing(client):
        _set_timeout(client, _QUIT_TIMEOUT)
        client.quit()
