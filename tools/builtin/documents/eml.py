"""Reads a mail in MIME format: its headers, the text that a mail program shows, and its attachments."""

import mimetypes
import re
import time
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from email import message_from_bytes
from email.message import EmailMessage
from email.policy import EmailPolicy
from io import BytesIO
from itertools import count
from pathlib import PurePosixPath
from typing import Any, Self, cast

from handrail.base.decoding import decode
from handrail.base.errors import ToolError
from handrail.base.text import clip, well_formed
from handrail.tools.builtin.documents.formats import document_pages, is_document
from handrail.tools.builtin.documents.limits import PAGE_SIZE, TIMEOUT, check_length, too_large
from handrail.tools.builtin.pages import split_text
from handrail.tools.builtin.web.invisible import one_line, strip_invisible

MAX_MAIL_BYTES = 150_000_000
MAX_ATTACHMENTS = 1_000
MAX_DEPTH = 10
"""How deep mails that are attached to mails are read."""
_MAX_HEADER_LENGTH = 20_000
_HTML_SECONDS = 20.0
_SHOWN_HEADERS = ("From", "Reply-To", "To", "Cc", "Bcc", "Date", "Subject")
_ENCRYPTED = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")


class _LenientPolicy(EmailPolicy):
    """Also reads headers with 8-bit text, and those on which the standard parser raises."""

    def header_fetch_parse(self, name: str, value: str) -> Any:
        if hasattr(value, "name"):  # parsed already
            return value
        value = value[:_MAX_HEADER_LENGTH]  # the parser takes quadratic time
        value = value.rstrip()  # or "base64 " would name no encoding
        if not value.isascii():
            value = _decode_text(value.encode("utf-8", "surrogateescape"), None) or ""
        try:
            return super().header_fetch_parse(name, value)
        except Exception:  # a malformed header raises IndexError, AttributeError, ValueError and others
            return self.header_factory("X-Unparsed", one_line(value).replace("=?", "= ?"))


_POLICY = _LenientPolicy(refold_source="none")


def parse_mail(data: bytes) -> EmailMessage:
    return cast(EmailMessage, message_from_bytes(data.removeprefix(b"\xef\xbb\xbf"), policy=_POLICY))


def header(message: EmailMessage, name: str) -> str:
    """Return a decoded header as one line, so that it cannot pose as another."""
    return one_line(well_formed(", ".join(map(str, message.get_all(name, [])))))


@dataclass(frozen=True)
class Attachment:
    name: str
    """Unique within its mail."""
    data: bytes
    content_type: str
    charset: str | None

    def pages(self, depth: int = 0) -> list[str] | None:
        """Return the attachment's text in pages, or None if it is a picture or other binary data."""
        if self.content_type == "message/rfc822" or is_mail(self.name):
            return mail_pages(self.data, self.name, depth + 1)
        if is_document(BytesIO(self.data), self.name):
            return document_pages(self.data, self.name)
        if (text := _decode_text(self.data, self.charset)) is None:
            return None
        return list(split_text(_html_text(text) if self.content_type == "text/html" else text, PAGE_SIZE))


@dataclass(frozen=True)
class ReceivedMail:
    headers: EmailMessage
    text: str
    attachments: list[Attachment]

    @classmethod
    def parse(cls, data: bytes, name: str) -> Self:
        if len(data) > MAX_MAIL_BYTES:
            raise too_large(name, f"{MAX_MAIL_BYTES // 10**6} MB")
        texts, attachments = [], dict[str, Attachment]()
        try:
            message = parse_mail(data)
            for part in _shown_parts(message):
                if isinstance(part, str):
                    texts.append(part)
                elif len(attachments) == MAX_ATTACHMENTS:
                    raise too_large(name, f"{MAX_ATTACHMENTS:,} attachments")
                else:
                    unique = next(each for each in _names_for(part) if each not in attachments)
                    kind, charset = part.get_content_type(), part.get_content_charset()
                    attachments[unique] = Attachment(unique, _content(part), kind, charset)
        except RecursionError:
            raise ToolError(f"{name} has its parts nested too deeply to be read.") from None
        return cls(message, "\n\n".join(filter(None, texts)), list(attachments.values()))

    def pages(self) -> list[str]:
        """The headers, the attachments' names and the text."""
        lines = [f"{name}: {value}" for name in _SHOWN_HEADERS if (value := header(self.headers, name))]
        lines += [f"Attachment: {each.name} ({len(each.data):,} bytes)" for each in self.attachments]
        return list(split_text("\n".join([*lines, "", self.text or "[No text.]"]).lstrip(), PAGE_SIZE))


def is_mail(name: str) -> bool:
    return name.lower().endswith(".eml")


def mail_pages(data: bytes, name: str, depth: int = 0) -> list[str]:
    """The pages of a mail, and after them those of its attachments. One that cannot be read gets a note."""
    if depth > MAX_DEPTH:
        raise ToolError(f"{name} is inside more than {MAX_DEPTH} other mails, and is not read.")
    mail, deadline = ReceivedMail.parse(data, name), time.monotonic() + TIMEOUT
    pages = mail.pages()
    for attachment in mail.attachments:
        try:
            if time.monotonic() > deadline:
                raise ToolError("The time ran out before this attachment.")
            found = attachment.pages(depth) or []
        except ToolError as error:
            found = [f"[{error}]"]
        pages += [f"[Attachment: {attachment.name}]\n{page}" for page in found]
        check_length(sum(map(len, pages)), name)
    return pages


def _shown_parts(part: EmailMessage) -> Iterator[str | EmailMessage]:
    """Yield the texts that a mail program shows, and the parts that it offers as attachments."""
    kind = part.get_content_type()
    if kind in _ENCRYPTED:
        yield "[This part is encrypted or wrapped in S/MIME, and cannot be read.]"
    elif part.get_content_maintype() == "multipart" and part.is_multipart():
        children = cast(list[EmailMessage], part.get_payload())
        if kind == "multipart/alternative":
            yield from _best_alternative(children)
        else:
            for child in children[:1] if kind == "multipart/signed" else children:
                yield from _shown_parts(child)
    elif part.get_filename() or part.get_content_disposition() == "attachment":
        yield part
    elif kind == "text/html":
        yield _html_text(_text_of(part))
    elif kind == "text/plain" or part.get_content_maintype() == "multipart":  # one whose boundary is missing
        yield _unflowed(_text_of(part), part).strip()
    else:
        yield part


def _best_alternative(alternatives: list[EmailMessage]) -> Iterator[str | EmailMessage]:
    """Yield the last alternative that has text, usually HTML. The plain one may be a stub, or say something else."""
    has_text, failure = False, None
    for alternative in reversed(alternatives):
        if has_text and alternative.get_content_type() in ("text/plain", "text/html"):
            continue
        try:
            parts = list(_shown_parts(alternative))
        except ToolError as error:
            failure = error
            continue
        yield from (part for part in parts if not (has_text and isinstance(part, str)))
        has_text = has_text or any(isinstance(part, str) and part for part in parts)
    if failure and not has_text:
        raise failure


def _content(part: EmailMessage) -> bytes:
    if part.is_multipart():  # an attached mail, or a delivery report
        data = b"".join(child.as_bytes() for child in cast(list[EmailMessage], part.get_payload()))
        if header(part, "Content-Transfer-Encoding").lower() == "base64":  # against the standard, but common
            with suppress(ValueError):
                return b64decode(data)
        return data
    return cast(bytes | None, part.get_payload(decode=True)) or b""


def _names_for(part: EmailMessage) -> Iterator[str]:
    """Yield the part's file name, and then numbered variants of it."""
    kind = part.get_content_type()
    name = clip(one_line(well_formed(part.get_filename() or "")), 200)
    name = name or f"attachment{'.eml' if kind == 'message/rfc822' else mimetypes.guess_extension(kind) or ''}"
    yield name
    suffix = PurePosixPath(name).suffix
    yield from (f"{name.removesuffix(suffix)}-{number}{suffix}" for number in count(2))


def _text_of(part: EmailMessage) -> str:
    text = _decode_text(_content(part), part.get_content_charset())
    return "[Binary data in place of text.]" if text is None else text


def _decode_text(data: bytes, charset: str | None) -> str | None:
    """Decode as a browser reads the charset's name, or like a file without one. Return None for binary data."""
    import webencodings

    text = None
    if charset and charset != "us-ascii":  # the default, which programs also put on 8-bit text
        with suppress(LookupError, ValueError):
            known = webencodings.lookup(charset)
            text = data.decode(known.codec_info.name if known else charset)
    if text is None:
        if (decoded := decode(data)) is None:
            return None
        text = decoded.text
    return strip_invisible(re.sub(r"\r\n?", "\n", well_formed(text)))


def _unflowed(text: str, part: EmailMessage) -> str:
    """Join the lines that `format=flowed` has wrapped (RFC 3676), which it may do inside a word."""
    if str(part.get_param("format")).lower() != "flowed":
        return text
    space = "" if str(part.get_param("delsp")).lower() == "yes" else " "
    pieces, open_depth = list[str](), None
    for line in text.split("\n"):
        content = line.lstrip(">")
        depth, content = len(line) - len(content), content.removeprefix(" ")
        if depth != open_depth:
            pieces.append(f"\n{'>' * depth} " if depth else "\n")
        is_wrapped = content.endswith(" ") and content != "-- "
        pieces.append(content[:-1] + space if is_wrapped else content)
        open_depth = depth if is_wrapped else None
    return "".join(pieces)


def _html_text(html: str) -> str:
    """Convert HTML without its hidden text. Nothing that it links to is loaded."""
    from handrail.tools.builtin.web.html_conversion import to_markdown

    try:
        return strip_invisible(to_markdown(html, None, lambda url: "", time.thread_time() + _HTML_SECONDS))
    except ToolError:
        raise ToolError("The mail's HTML is too complex to read.") from None
