from handrail.base.settings import Settings
from handrail.tools.builtin.mail.message import Copies, Recipients, Strings
from handrail.tools.builtin.mail.outgoing import SEND_TIMEOUT, Outgoing, needs_smtp
from handrail.tools.definition.context import Context
from handrail.tools.definition.decorator import tool
from handrail.tools.definition.tool import Effect


def _effect(to: Recipients, subject: str, body: str, cc: Copies, attachments: Strings, settings: Settings) -> Effect:
    outgoing = Outgoing.prepare(to, subject, body, cc, attachments, settings)
    # A permission for the whole tool is given with messages in mind, and would cover any file.
    reason = "A new email with copies or attachments always asks." if cc or attachments else None
    return Effect(outgoing.preview, basis=outgoing.basis, reason=reason)


@tool(
    risk="write",
    targets=["to", "cc", "attachments"],
    needs=needs_smtp,
    effect=_effect,
    timeout=SEND_TIMEOUT,
    neutral=True,
)
def send_email(
    to: Recipients,
    subject: str,
    body: str,
    attachments: Strings = [],  # noqa: B006
    cc: Copies = [],  # noqa: B006
    *,
    settings: Settings,
    context: Context | None = None,
) -> str:
    """Send an email: write a message or forward text to someone's @ address.

    Args:
        to: The email address, or a list of them.
        attachments: Paths of files to attach.
    """
    return Outgoing.prepare(to, subject, body, cc, attachments, settings).send(settings, context)
