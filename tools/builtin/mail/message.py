"""Checks addresses and builds a message, for the tools that send or draft one."""

import mimetypes
import re
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from email import policy, utils
from email.header import Header
from email.headerregistry import Address
from email.message import EmailMessage
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator

from handrail.base.decoding import decode
from handrail.base.errors import HintedError, NeedsUser, ToolError

MAX_RECIPIENTS = 100
MAX_ADDRESS_LENGTH = 400
MAX_SUBJECT_LENGTH = 900
MAX_BODY_LENGTH = 1_000_000
_TOO_MANY = f"A mail has at most {MAX_RECIPIENTS} recipients."
# Line breaks would start another header. An encoded word is decoded on its way into a header,
# so that it could carry one, and the reader would see other text than the preview showed.
_ASK_FOR_IT = "If you have none, ask the user."
_UNSAFE_IN_HEADER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]|=\?[^?]*\?[bqBQ]\?")
_ONE_RECIPIENT = re.compile(r'(?:"(?:[^"\\]|\\.){0,400}"|[^,;])+')


def parse_address(text: str) -> Address:
    """Parse one address, with or without a display name."""
    from email_validator import EmailNotValidError, validate_email

    text = text.strip()
    invalid = HintedError(f"{text[:100]!r} is not an email address like name@example.com.", _ASK_FOR_IT)
    parts = re.fullmatch(r"(?:([^<>]*)<([^<>]*)>|([^<>]*))", text)
    if not parts or len(text) > MAX_ADDRESS_LENGTH or _UNSAFE_IN_HEADER.search(text):
        raise invalid
    name = (parts[1] or "").strip()
    if quoted := re.fullmatch(r'"(.*)"', name):
        name = re.sub(r"\\(.)", r"\1", quoted[1])
    try:
        # The validator refuses reserved domains such as localhost, but lets anything under .test pass.
        valid = validate_email(f"{(parts[2] or parts[3] or '').strip()}.test", test_environment=True)
    except EmailNotValidError:
        raise invalid from None
    domain = valid.domain.removesuffix(".test")
    # An address in the name is a second recipient that lacks its comma, or a disguise.
    if ("." not in domain and domain != "localhost") or "@" in name.replace(valid.normalized.removesuffix(".test"), ""):
        raise invalid
    if _UNSAFE_IN_HEADER.search(name):  # again, since its backslashes are gone
        raise invalid
    return Address(name, valid.local_part, domain)


def parse_recipients(to: str | list[str]) -> list[Address]:
    texts = [to] if isinstance(to, str) else to
    too_many = ToolError(_TOO_MANY)
    if sum(map(len, texts)) > MAX_RECIPIENTS * MAX_ADDRESS_LENGTH:
        raise too_many
    parts = [part for text in texts for part in _ONE_RECIPIENT.findall(text) if part.strip()]
    if len(parts) > MAX_RECIPIENTS:
        raise too_many
    if not parts:
        raise HintedError("Give at least one email address.", _ASK_FOR_IT)
    unique: dict[str, Address] = {}
    for address in map(parse_address, parts):
        unique.setdefault(address.addr_spec, address)
    return list(unique.values())


def as_validator(parse: Callable[[Any], Any]) -> AfterValidator:
    """Wrap a parser that raises `ToolError` as a pydantic validator, which has to raise `ValueError`."""

    def validate(value: Any) -> Any:
        try:
            return parse(value)
        except ToolError as error:
            raise ValueError(str(error)) from error

    return AfterValidator(validate)


def _split_recipients(to: str | list[str]) -> str | list[str]:
    recipients = [str(address) for address in parse_recipients(to)]
    return recipients[0] if isinstance(to, str) and len(recipients) == 1 else recipients


Recipients = Annotated[str | list[str], as_validator(_split_recipients)]
"""Normalised to one recipient a value, since a permission is checked against each value."""


def _parse_copies(cc: Sequence[str]) -> list[Address]:
    return parse_recipients(list(cc)) if any(map(str.strip, cc)) else []


Strings = Annotated[list[str], BeforeValidator(lambda value: [value] if value and isinstance(value, str) else value)]
"""A list, for which a model may also give its only item."""
Copies = Annotated[Strings, as_validator(lambda cc: list(map(str, _parse_copies(cc))))]
"""Like `Recipients`, but there may be none."""


def with_ascii_domain(address: Address) -> Address:
    """Return the address with its domain in IDNA form, which every server accepts."""
    import idna

    domain = address.domain if address.domain.isascii() else idna.encode(address.domain).decode()
    return Address(address.display_name, address.username, domain)


def display_address(address: Address) -> str:
    """Format an address for a preview. A non-ASCII domain is also shown as IDNA, to expose a look-alike."""
    ascii_domain = with_ascii_domain(address).domain
    return str(address) if ascii_domain == address.domain else f"{address} ({ascii_domain})"


def _address_header(address: Address) -> str:
    name, address = address.display_name, with_ascii_domain(address)
    return str(address) if name.isascii() else f"{_encode_header(name)}\n <{address.addr_spec}>"


def _encode_header(text: str) -> str:
    return Header(text, "utf-8", header_name="Subject").encode()  # the name only reserves room


@dataclass(frozen=True)
class AttachedFile:
    path: str
    """Relative to the workspace. Recipients see only its last part."""
    data: bytes

    def __post_init__(self) -> None:
        if _UNSAFE_IN_HEADER.search(self.path):
            raise NeedsUser(f"The name {self.path!a} cannot stand in a mail. Rename the file.")

    def add_to(self, message: EmailMessage) -> None:
        """Attach the file in base64, so that it arrives byte for byte."""
        name = self.path.rpartition("/")[2]
        kind, compression = mimetypes.guess_type(f"./{name}")
        if not kind or compression or kind.startswith(("message/", "multipart/")):  # those may not be in base64
            kind = "application/octet-stream"
        maintype, _, subtype = kind.partition("/")
        text = decode(self.data) if maintype == "text" else None
        params = {"charset": "utf-8"} if text and text.encoding == "utf-8" else {}
        message.add_attachment(self.data, maintype=maintype, subtype=subtype, filename=name, params=params)


@dataclass(frozen=True)
class Mail:
    sender: Address | None
    recipients: list[Address]
    subject: str
    body: str
    copies: Sequence[Address] = ()
    attachments: Sequence[AttachedFile] = ()
    references: Sequence[str] = ()
    """The Message-IDs of the thread that it continues. The last is that of the mail that it answers."""
    key: str | None = None
    """The local part of the Message-ID. A retry has the same one, so a mailbox can drop the duplicate."""

    @classmethod
    def checked(cls, sender: str | None, to: str | list[str], subject: str, body: str, cc: Sequence[str] = ()) -> Self:
        if len(subject) > MAX_SUBJECT_LENGTH or _UNSAFE_IN_HEADER.search(subject):
            raise ToolError(f"The subject must be one line of plain text, at most {MAX_SUBJECT_LENGTH} characters.")
        if len(body) > MAX_BODY_LENGTH or re.search(r"[\x00\ud800-\udfff]", body):
            raise ToolError(f"The body must be plain text, at most {MAX_BODY_LENGTH} characters.")
        try:
            address = parse_address(sender) if sender else None
        except ToolError:
            raise NeedsUser("The sender is not an email address. Correct HANDRAIL_MAIL_FROM.") from None
        recipients = parse_recipients(to)
        addressed = {each.addr_spec for each in recipients}
        copies = [each for each in _parse_copies(cc) if each.addr_spec not in addressed]
        if len(recipients) + len(copies) > MAX_RECIPIENTS:
            raise ToolError(_TOO_MANY)
        return cls(address, recipients, subject.strip(), body, copies)

    @property
    def all_recipients(self) -> list[Address]:
        return [*self.recipients, *self.copies]

    @property
    def message_id(self) -> str:
        """Its domain is the sender's, since the usual one would reveal this machine's name."""
        domain = with_ascii_domain(self.sender).domain if self.sender else "localhost"
        return f"<{self.key or secrets.token_hex(16)}@{domain}>"

    @property
    def to(self) -> str:
        return ", ".join(map(str, self.recipients))

    @property
    def needs_utf8(self) -> bool:
        """Whether SMTPUTF8 is required, which is when the part before an @ is not ASCII."""
        return not all(each.username.isascii() for each in filter(None, [self.sender, *self.all_recipients]))

    def preview(self) -> str:
        addresses = {"From": [self.sender] if self.sender else [], "To": self.recipients, "Cc": self.copies}
        lines = [f"{name}: {', '.join(map(display_address, each))}" for name, each in addresses.items() if each]
        lines += [f"Attachment: {file.path} ({len(file.data):,} bytes)" for file in self.attachments]
        return "\n".join([*lines, f"Subject: {self.subject}", "", self.body])

    def as_bytes(self, *, draft: bool = False) -> bytes:
        # The policy's own folding garbles long names, and can lose a recipient that way.
        message = EmailMessage(policy.SMTP.clone(utf8=self.needs_utf8, refold_source="none"))
        if self.sender:
            message.set_raw("From", _address_header(self.sender))
        message.set_raw("To", ",\n ".join(map(_address_header, self.recipients)))
        if self.copies:
            message.set_raw("Cc", ",\n ".join(map(_address_header, self.copies)))
        if self.references:
            message.set_raw("In-Reply-To", self.references[-1])
            message.set_raw("References", "\n ".join(self.references))
        message.set_raw("Subject", self.subject if self.subject.isascii() else _encode_header(self.subject))
        message["Date"] = utils.formatdate(localtime=True)
        if draft:
            message["X-Unsent"] = "1"  # mail programs then open it for editing
        else:
            message.set_raw("Message-ID", self.message_id)
        message.set_content(self.body, cte="quoted-printable")
        for file in self.attachments:
            file.add_to(message)
        return message.as_bytes()
