"""Turns a file's bytes into text."""

from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from typing import NamedTuple

_CONTROLS = bytes(range(7)) + bytes(range(14, 27))
_EMPTY = {b"": "utf-8", BOM_UTF8: "utf-8", BOM_UTF16_LE: "utf-16le", BOM_UTF16_BE: "utf-16be"}


class Text(NamedTuple):
    text: str
    encoding: str


def byte_order_mark(data: bytes) -> tuple[bytes, str]:
    """Return the data's byte order mark, if any, and an encoding in which to find its line ends."""
    from bs4.dammit import EncodingDetector

    rest, encoding = EncodingDetector.strip_byte_order_mark(data)
    return data[: len(data) - len(rest)], encoding or "utf-8"


def decode(data: bytes) -> Text | None:
    """Decode a file, or return None if it is binary."""
    from bs4.dammit import UnicodeDammit

    if data.startswith(b"%PDF-") or (_full_of_controls(data) and byte_order_mark(data)[1] == "utf-8"):
        return None
    if data in _EMPTY:  # the library logs an error for these, or takes the mark for text
        return Text("", _EMPTY[data])
    decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
    return Text(decoded.unicode_markup or "", decoded.original_encoding or "utf-8")


def _full_of_controls(data: bytes) -> bool:
    """Whether over a hundredth of the bytes are control characters. Exports leave a stray one in text."""
    return len(data) - len(data.translate(None, _CONTROLS)) > 1 + len(data) // 100
