from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from handrail.base.settings import Settings
from handrail.tools.builtin.mail.message import Mail, Recipients
from handrail.tools.definition.context import Context
from handrail.tools.definition.decorator import tool
from handrail.tools.definition.tool import Effect

if TYPE_CHECKING:
    from handrail.tools.builtin.mail.smtp import Server

_FALLBACK_SENDER = "handrail@localhost"


def needs_smtp(settings: Settings) -> str | None:
    return None if settings.smtp_url else "Set HANDRAIL_SMTP_URL, such as smtp://user:password@host:587."


def _effect(to: Recipients, subject: str, body: str, settings: Settings) -> Effect:
    server, mail = prepare_mail(to, subject, body, settings)
    return Effect(f"Send through {server}\n{mail.preview()}", basis=f"{server} {mail.sender}")


# The timeout is longer than those in `smtp`, whose errors can still say that nothing was sent.
@tool(risk="write", targets=["to"], needs=needs_smtp, effect=_effect, timeout=240, neutral=True)
def send_email(to: Recipients, subject: str, body: str, *, settings: Settings, context: Context | None = None) -> str:
    """Send an email: write a message or forward text to someone's @ address.

    Args:
        to: The email address, or a list of them.
    """
    server, mail = prepare_mail(to, subject, body, settings)
    server.send(replace(mail, key=context.idempotency_key if context else None))
    return f"Sent the email to {mail.to}."


def prepare_mail(
    to: Recipients, subject: str, body: str, settings: Settings, cc: Sequence[str] = ()
) -> tuple["Server", Mail]:
    from handrail.tools.builtin.mail.smtp import Server

    server = Server.of(settings)
    sender = settings.mail_from or (server.user if "@" in server.user else _FALLBACK_SENDER)
    return server, Mail.checked(sender, to, subject, body, cc)
