"""Checks addresses and builds a message, for `send_email` and `draft_email`."""

import re
import secrets
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Self

from pydantic import AfterValidator

from handrail.base.errors import ToolError

if TYPE_CHECKING:
    from email.headerregistry import Address

MOST_RECIPIENTS = 100
LONGEST_ADDRESS = 400
LONGEST_SUBJECT = 900
LONGEST_BODY = 1_000_000
# Line breaks would start another header. An encoded word is decoded on its way into a header,
# so that it could carry one, and the reader would see other text than the preview showed.
_UNSAFE_IN_HEADER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]|=\?[^?]*\?[bqBQ]\?")
_ONE_RECIPIENT = re.compile(r'(?:"(?:[^"\\]|\\.){0,400}"|[^,;])+')


def parse_address(text: str) -> "Address":
    """One address, with or without a name."""
    from email.headerregistry import Address

    from email_validator import EmailNotValidError, validate_email

    text = text.strip()
    problem = ToolError(
        f"{text[:100]!r} is not an email address like name@example.com. If you have none, ask the user."
    )
    parts = re.fullmatch(r"(?:([^<>]*)<([^<>]*)>|([^<>]*))", text)
    if not parts or len(text) > LONGEST_ADDRESS or _UNSAFE_IN_HEADER.search(text):
        raise problem
    name = (parts[1] or "").strip()
    if quoted := re.fullmatch(r'"(.*)"', name):
        name = re.sub(r"\\(.)", r"\1", quoted[1])
    try:
        # The validator refuses reserved domains such as localhost, but lets anything under .test pass.
        valid = validate_email(f"{(parts[2] or parts[3] or '').strip()}.test", test_environment=True)
    except EmailNotValidError:
        raise problem from None
    domain = valid.domain.removesuffix(".test")
    # An address in the name is a second recipient that lacks its comma, or a disguise.
    if ("." not in domain and domain != "localhost") or "@" in name.replace(valid.normalized.removesuffix(".test"), ""):
        raise problem
    if _UNSAFE_IN_HEADER.search(name):  # again, since its backslashes are gone
        raise problem
    return Address(name, valid.local_part, domain)


def parse_recipients(to: str | list[str]) -> list["Address"]:
    texts = [to] if isinstance(to, str) else to
    too_many = ToolError(f"A mail has at most {MOST_RECIPIENTS} recipients.")
    if sum(map(len, texts)) > MOST_RECIPIENTS * LONGEST_ADDRESS:
        raise too_many
    parts = [part for text in texts for part in _ONE_RECIPIENT.findall(text) if part.strip()]
    if len(parts) > MOST_RECIPIENTS:
        raise too_many
    if not parts:
        raise ToolError("Give at least one email address. If you have none, ask the user.")
    unique: dict[str, Address] = {}
    for address in map(parse_address, parts):
        unique.setdefault(address.addr_spec, address)
    return list(unique.values())


def _one_each(to: str | list[str]) -> str | list[str]:
    """A permission is checked against each value, so no value may hold two recipients."""
    try:
        recipients = [str(address) for address in parse_recipients(to)]
    except ToolError as error:
        raise ValueError(str(error)) from None
    return recipients[0] if isinstance(to, str) and len(recipients) == 1 else recipients


Recipients = Annotated[str | list[str], AfterValidator(_one_each)]


def on_wire(address: "Address") -> "Address":
    """With the domain in ASCII, which every server takes."""
    from email.headerregistry import Address

    import idna

    domain = address.domain if address.domain.isascii() else idna.encode(address.domain).decode()
    return Address(address.display_name, address.username, domain)


def shown(address: "Address") -> str:
    """For a preview. It reveals a domain that only looks like a known one."""
    wire = on_wire(address).domain
    return str(address) if wire == address.domain else f"{address} ({wire})"


def _address_header(address: "Address") -> str:
    name, address = address.display_name, on_wire(address)
    return str(address) if name.isascii() else f"{_encoded(name)}\n <{address.addr_spec}>"


def _encoded(text: str) -> str:
    from email.header import Header

    return Header(text, "utf-8", header_name="Subject").encode()  # the name only reserves room


@dataclass(frozen=True)
class Mail:
    sender: "Address | None"
    recipients: list["Address"]
    subject: str
    body: str
    key: str | None = None
    """Makes the Message-ID, by which a mailbox knows a second copy, and a person finds the first."""

    @classmethod
    def checked(cls, sender: str | None, to: str | list[str], subject: str, body: str) -> Self:
        if len(subject) > LONGEST_SUBJECT or _UNSAFE_IN_HEADER.search(subject):
            raise ToolError(f"The subject must be one line of plain text, at most {LONGEST_SUBJECT} characters.")
        if len(body) > LONGEST_BODY or re.search(r"[\x00\ud800-\udfff]", body):
            raise ToolError(f"The body must be plain text, at most {LONGEST_BODY} characters.")
        try:
            address = parse_address(sender) if sender else None
        except ToolError:
            raise ToolError("The sender is not an email address. The user must correct HANDRAIL_MAIL_FROM.") from None
        return cls(address, parse_recipients(to), subject.strip(), body)

    @property
    def to(self) -> str:
        return ", ".join(map(str, self.recipients))

    @property
    def needs_utf8(self) -> bool:
        """Only the part before the @ has no ASCII form."""
        return not all(each.username.isascii() for each in filter(None, [self.sender, *self.recipients]))

    def preview(self) -> str:
        sender = f"From: {shown(self.sender)}\n" if self.sender else ""
        return f"{sender}To: {', '.join(map(shown, self.recipients))}\nSubject: {self.subject}\n\n{self.body}"

    def as_bytes(self, *, draft: bool = False) -> bytes:
        from email import policy, utils
        from email.message import EmailMessage

        # The policy's own folding garbles long names, and can lose a recipient that way.
        message = EmailMessage(policy.SMTP.clone(utf8=self.needs_utf8, refold_source="none"))
        if self.sender:
            message.set_raw("From", _address_header(self.sender))
        message.set_raw("To", ",\n ".join(map(_address_header, self.recipients)))
        message.set_raw("Subject", self.subject if self.subject.isascii() else _encoded(self.subject))
        message["Date"] = utils.formatdate(localtime=True)
        if draft:
            message["X-Unsent"] = "1"  # mail programs then open it for editing
        else:
            # The usual domain, this machine's name, is nobody's business.
            domain = on_wire(self.sender).domain if self.sender else "localhost"
            message.set_raw("Message-ID", f"<{self.key or secrets.token_hex(16)}@{domain}>")
        message.set_content(self.body, cte="quoted-printable")
        return message.as_bytes()
