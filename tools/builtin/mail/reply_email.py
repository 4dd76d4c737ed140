import hashlib
import re
import secrets
from dataclasses import dataclass, replace
from email.message import EmailMessage
from typing import TYPE_CHECKING

from handrail.base.errors import ToolError
from handrail.base.settings import Settings
from handrail.base.text import clip
from handrail.tools.builtin.documents.eml import header
from handrail.tools.builtin.mail.attachments import load_attachments
from handrail.tools.builtin.mail.list_emails import EmailId, needs_mailbox
from handrail.tools.builtin.mail.message import MAX_SUBJECT_LENGTH, Copies, Mail, Recipients, Strings
from handrail.tools.builtin.mail.send_email import needs_smtp, prepare_mail
from handrail.tools.definition.context import Context
from handrail.tools.definition.decorator import tool
from handrail.tools.definition.tool import Effect

if TYPE_CHECKING:
    from handrail.tools.builtin.mail.smtp import Server

_MESSAGE_ID = re.compile(r"<[!-;=?-~]{1,900}>")
_MAX_REFERENCES = 20


@dataclass(frozen=True)
class _Reply:
    server: "Server"
    mail: Mail
    original: str
    """The answered mail, as the preview names it."""

    @property
    def basis(self) -> str:
        """Changes with the route, the answered mail, and the name or content of any attachment."""
        mail = self.mail
        files = [(file.path, hashlib.sha256(file.data).hexdigest()) for file in mail.attachments]
        state = (str(self.server), str(mail.sender), self.original, mail.subject, mail.references, files)
        return hashlib.sha256(ascii(state).encode()).hexdigest()


def _needs(settings: Settings) -> str | None:
    return needs_mailbox(settings) or needs_smtp(settings)


def _effect(id: str, to: Recipients, body: str, cc: Copies, attachments: list[str], settings: Settings) -> Effect:
    reply = _prepare(id, to, body, cc, attachments, settings)
    return Effect(f"Reply to {reply.original}\nSend through {reply.server}\n{reply.mail.preview()}", basis=reply.basis)


# Recipients are arguments, never taken from the answered mail, so that the gate judges each as a target.
# The timeout leaves room for uploading the largest attachments twice: to send them, and for the copy.
@tool(risk="write", targets=["to", "cc", "attachments"], needs=_needs, effect=_effect, timeout=1200)
def reply_email(
    id: EmailId,
    to: Recipients,
    body: str,
    cc: Copies = [],  # noqa: B006
    attachments: Strings = [],  # noqa: B006
    *,
    settings: Settings,
    context: Context | None = None,
) -> str:
    """Reply to an email that the user received.

    Args:
        id: Its id from list_emails.
        to: Its Reply-To address, or else its From address.
        attachments: Paths of files to attach.
    """
    from handrail.tools.builtin.mail.imap import ImapServer

    reply = _prepare(id, to, body, cc, attachments, settings)
    if context and context.basis not in (None, reply.basis):
        raise ToolError("Nothing was sent. An attachment or the answered email has changed since the preview.")
    mail = replace(reply.mail, key=(context and context.idempotency_key) or secrets.token_hex(16))
    reply.server.send(mail)
    result = f"Sent the reply to {mail.to}"
    result += f", with a copy to {', '.join(map(str, mail.copies))}." if mail.copies else "."
    if mail.attachments:
        result += f" Attached: {', '.join(file.path for file in mail.attachments)}."
    try:
        with ImapServer.of(settings).connect() as mailbox:
            mailbox.save_as_sent(mail.as_bytes(), mail.message_id)
    except ToolError as error:  # raising it would say that nothing was sent
        result += f" It is not saved among the sent mail: {error}"
    return result


def _prepare(id: str, to: Recipients, body: str, cc: Copies, attachments: list[str], settings: Settings) -> _Reply:
    from handrail.tools.builtin.mail.imap import ImapServer, MailId

    wanted, files = MailId.parse(id), load_attachments(attachments, settings)
    with ImapServer.of(settings).connect() as mailbox:
        original = mailbox.open(wanted.folder).summary(wanted.uid)
    server, mail = prepare_mail(to, reply_subject(original.headers), body, settings, cc)
    mail = replace(mail, attachments=files, references=reply_references(original.headers))
    return _Reply(server, mail, f"the email {original.id} from {clip(header(original.headers, 'From'), 400)}")


def reply_subject(original: EmailMessage) -> str:
    subject = header(original, "Subject").replace("=?", "= ?")  # a reader would decode it a second time
    return clip(subject if subject.lower().startswith("re:") else f"Re: {subject}", MAX_SUBJECT_LENGTH)


def reply_references(original: EmailMessage) -> list[str]:
    """Return the thread's Message-IDs as RFC 5322 orders them. A long thread keeps its first and its latest ones."""
    raw = {name.lower(): value for name, value in original.raw_items()}
    own, references, parents = (
        _MESSAGE_ID.findall(raw.get(name, "")) for name in ("message-id", "references", "in-reply-to")
    )
    earlier = references or parents[:1]
    return [*earlier[:1], *earlier[1:][2 - _MAX_REFERENCES :], own[0]] if own else []
