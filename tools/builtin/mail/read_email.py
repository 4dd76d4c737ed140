from io import BytesIO
from typing import Any

from handrail.base.errors import ToolError
from handrail.base.images import image
from handrail.base.settings import Settings
from handrail.tools.builtin.documents.eml import Attachment, ReceivedMail
from handrail.tools.builtin.documents.formats import NoDocument, is_document
from handrail.tools.builtin.documents.paging import show_document, show_pages
from handrail.tools.builtin.documents.pictures import open_picture
from handrail.tools.builtin.mail.search_emails import EmailId, needs_mailbox
from handrail.tools.definition.decorator import tool


@tool(risk="read", needs=needs_mailbox, timeout=300)
def read_email(id: EmailId, attachment: str = "", page: int = 1, *, settings: Settings) -> str | list[Any]:
    """Read one email, or a file attached to it.

    Args:
        id: Its id from search_emails.
        attachment: The name of an attached file to read.
    """
    from handrail.tools.builtin.mail.imap import ImapServer, MailId

    wanted = MailId.parse(id)
    with ImapServer.of(settings).connect() as mailbox:
        data = mailbox.open(wanted.folder).message(wanted)
    name = f"The email {wanted}"
    mail = ReceivedMail.parse(data, name)
    if not attachment.strip():
        return show_pages(mail.pages(), name, page)
    found = _find(mail, attachment.strip())
    if is_document(BytesIO(found.data), found.name):
        return show_document(found.data, found.name, page)
    if (pages := found.pages()) is not None:
        return show_pages(pages, found.name, page)
    if picture := open_picture(BytesIO(found.data), found.name):
        return [f"{found.name} is a picture.", image(picture)]
    raise NoDocument(found.name)


def _find(mail: ReceivedMail, name: str) -> Attachment:
    for attachment in mail.attachments:
        if attachment.name == name:
            return attachment
    if not mail.attachments:
        raise ToolError("The email has no attachments. To read its text, call read_email with only the id.")
    names = ", ".join(attachment.name for attachment in mail.attachments)
    raise ToolError(f"The email has no attachment {name[:200]!r}. Its attachments: {names}.")
