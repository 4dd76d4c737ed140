"""Prepares and sends a mail, for `send_email` and `reply_email`."""

import hashlib
import secrets
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

from handrail.base.errors import ToolError
from handrail.base.settings import Settings
from handrail.tools.builtin.mail.attachments import load_attachments
from handrail.tools.builtin.mail.message import Mail, Recipients
from handrail.tools.definition.context import Context

if TYPE_CHECKING:
    from handrail.tools.builtin.mail.smtp import Server

SEND_TIMEOUT = 1200
"""Leaves room for uploading the largest attachments twice: to send them, and for the copy. It is longer than the
timeouts in `smtp`, whose errors can still say that nothing was sent."""
_FALLBACK_SENDER = "handrail@localhost"


def needs_smtp(settings: Settings) -> str | None:
    return None if settings.smtp_url else "Set HANDRAIL_SMTP_URL, such as smtp://user:password@host:587."


@dataclass(frozen=True)
class Outgoing:
    server: "Server"
    mail: Mail
    original: str = ""
    """For a reply: the answered mail, as the preview names it."""

    @classmethod
    def prepare(
        cls, to: Recipients, subject: str, body: str, cc: list[str], attachments: list[str], settings: Settings
    ) -> Self:
        from handrail.tools.builtin.mail.smtp import Server

        server = Server.of(settings)
        sender = settings.mail_from or (server.user if "@" in server.user else _FALLBACK_SENDER)
        mail = Mail.checked(sender, to, subject, body, cc)
        return cls(server, replace(mail, attachments=load_attachments(attachments, settings)))

    @property
    def preview(self) -> str:
        reply = f"Reply to {self.original}\n" if self.original else ""
        return f"{reply}Send through {self.server}\n{self.mail.preview()}"

    @property
    def basis(self) -> str:
        """Changes with the route, the answered mail, and the name or content of any attachment."""
        state = [str(self.server), str(self.mail.sender)]
        state += [f"{file.path!a} {hashlib.sha256(file.data).hexdigest()}" for file in self.mail.attachments]
        if self.original:
            state.append(ascii((self.original, self.mail.subject, self.mail.references)))
        return " ".join(state)

    def send(self, settings: Settings, context: Context | None) -> str:
        """Send the mail, save a copy if there is a mailbox, and return the result for the model."""
        has_outside_state = self.original or self.mail.attachments
        if has_outside_state and context and context.basis not in (None, self.basis):
            raise ToolError("Nothing was sent. An attachment or the answered email has changed since the preview.")
        mail = replace(self.mail, key=(context and context.idempotency_key) or secrets.token_hex(16))
        self.server.send(mail)
        result = f"Sent the {'reply' if self.original else 'email'} to {mail.to}"
        result += f", with a copy to {', '.join(map(str, mail.copies))}." if mail.copies else "."
        if mail.attachments:
            result += f" Attached: {', '.join(file.path for file in mail.attachments)}."
        try:
            if settings.imap_url:
                _save_as_sent(mail, settings)
        except ToolError as error:  # raising it would say that nothing was sent
            result += f" It is not saved among the sent mail: {error}"
        return result


def _save_as_sent(mail: Mail, settings: Settings) -> None:
    from handrail.tools.builtin.mail.imap import ImapServer

    with ImapServer.of(settings).connect() as mailbox:
        mailbox.save_as_sent(mail.as_bytes(), mail.message_id)
