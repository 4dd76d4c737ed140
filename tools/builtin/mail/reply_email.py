import re
from dataclasses import replace
from email.message import EmailMessage

from handrail.base.settings import Settings
from handrail.base.text import clip
from handrail.tools.builtin.documents.eml import header
from handrail.tools.builtin.mail.message import MAX_SUBJECT_LENGTH, Copies, Recipients, Strings
from handrail.tools.builtin.mail.outgoing import SEND_TIMEOUT, Outgoing, needs_smtp
from handrail.tools.builtin.mail.search_emails import EmailId, needs_mailbox
from handrail.tools.definition.context import Context
from handrail.tools.definition.decorator import tool
from handrail.tools.definition.tool import Effect

_MESSAGE_ID = re.compile(r"<[!-;=?-~]{1,900}>")
_MAX_REFERENCES = 20


def _needs(settings: Settings) -> str | None:
    return needs_mailbox(settings) or needs_smtp(settings)


def _effect(id: str, to: Recipients, body: str, cc: Copies, attachments: list[str], settings: Settings) -> Effect:
    reply = _prepare(id, to, body, cc, attachments, settings)
    return Effect(reply.preview, basis=reply.basis)


# Recipients are arguments, never taken from the answered mail, so that the gate judges each as a target.
@tool(risk="write", targets=["to", "cc", "attachments"], needs=_needs, effect=_effect, timeout=SEND_TIMEOUT)
def reply_email(
    id: EmailId,
    to: Recipients,
    body: str,
    attachments: Strings = [],  # noqa: B006
    cc: Copies = [],  # noqa: B006
    *,
    settings: Settings,
    context: Context | None = None,
) -> str:
    """Reply to a received email. First find it with search_emails, which shows its id and its sender.

    Args:
        id: Its id from search_emails.
        to: Its Reply-To address, or else its From address.
        attachments: Paths of files to attach.
    """
    return _prepare(id, to, body, cc, attachments, settings).send(settings, context)


def _prepare(id: str, to: Recipients, body: str, cc: Copies, attachments: list[str], settings: Settings) -> Outgoing:
    from handrail.tools.builtin.mail.imap import ImapServer, MailId

    wanted = MailId.parse(id)
    with ImapServer.of(settings).connect() as mailbox:
        headers = mailbox.open(wanted.folder).summary(wanted).headers
    reply = Outgoing.prepare(to, reply_subject(headers), body, cc, attachments, settings)
    original = f"the email {wanted} from {clip(header(headers, 'From'), 400)}"
    return replace(reply, mail=replace(reply.mail, references=reply_references(headers)), original=original)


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
