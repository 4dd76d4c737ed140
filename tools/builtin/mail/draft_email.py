import re
from dataclasses import replace
from itertools import count
from pathlib import Path

from handrail.base.settings import Settings, data_folder
from handrail.tools.builtin.files import saving
from handrail.tools.builtin.files.workspace import locate, translate_os_errors
from handrail.tools.builtin.mail.attachments import load_attachments
from handrail.tools.builtin.mail.message import Copies, Mail, Recipients, Strings
from handrail.tools.definition.decorator import tool
from handrail.tools.definition.tool import Effect


def _effect(to: Recipients, subject: str, body: str, cc: Copies, attachments: Strings, settings: Settings) -> Effect:
    mail, folder = _mail(to, subject, body, cc, attachments, settings), _folder(settings)
    return Effect(f"Save a draft in {folder}; nothing is sent\n{mail.preview()}", basis=f"{folder} {mail.sender}")


@tool(risk="write", effect=_effect, neutral=True)
def draft_email(
    to: Recipients,
    subject: str,
    body: str,
    attachments: Strings = [],  # noqa: B006
    cc: Copies = [],  # noqa: B006
    *,
    settings: Settings,
) -> str:
    """Draft an email: write a message or forward text to someone's @ address. The user sends it.

    Args:
        to: The email address, or a list of them.
        attachments: Paths of files to attach.
    """
    mail, folder = _mail(to, subject, body, cc, attachments, settings), _folder(settings)
    stem = "-".join(["draft", *re.findall(r"\w+", subject.lower()[:40])])
    with translate_os_errors("save a draft in", str(folder)):
        path = _save(folder, stem, mail.as_bytes(draft=True))
    return f"The email was NOT sent. It is saved as the draft {path.name if settings.workspace else path}."


def _mail(to: Recipients, subject: str, body: str, cc: list[str], attachments: list[str], settings: Settings) -> Mail:
    mail = Mail.checked(settings.mail_from, to, subject, body, cc)
    return replace(mail, attachments=load_attachments(attachments, settings))


def _folder(settings: Settings) -> Path:
    return locate(".", settings).path if settings.workspace else data_folder() / "drafts"


def _save(folder: Path, stem: str, data: bytes) -> Path:
    for number in count(1):
        path = folder / (f"{stem}.eml" if number == 1 else f"{stem}-{number}.eml")
        try:
            saving.create(path, data, 0o600)
            break
        except FileExistsError:
            if not folder.is_dir():
                raise
    return path
