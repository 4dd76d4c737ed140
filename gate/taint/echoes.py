"""Detects when a trusted result merely echoes a value that the model passed in, and so cannot vouch for it."""

import base64
import codecs
import html
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import unquote

_WORD = re.compile(r"[^\W_]+")
_ENCODED = re.compile(r"[A-Za-z0-9+/_-]{6,}")
_ESCAPED = re.compile(r"\\(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2}))")
_PADDING = re.compile(r"(?<![\d.])0+(?=\d)|(\.\d{0,20}?[1-9])0+\b")
_DOTTED = re.compile(r"[\w-]\.[\w-]")
_MAX_PIECE_LENGTH = 400
MIN_DISTINCTIVE_LENGTH = 6
"""Letters and digits. A shorter value turns up inside other words by chance."""


class PassedValues:
    """The values of one call, searchable in the forms that a tool commonly turns them into."""

    def __init__(self, values: Iterable[Any]) -> None:
        self.values = [value for value in values if not isinstance(value, bool)]
        self._texts = list(map(_as_text, self.values))

    def contains(self, value: Any) -> bool:
        """Whether the value is in here, in any case, spacing, punctuation or common encoding."""
        return self._contains(value, _words(_as_text(value)))

    def _contains(self, value: Any, words: list[str]) -> bool:
        if len(letters := "".join(words)) >= MIN_DISTINCTIVE_LENGTH:
            return letters in self._letters
        return f" {' '.join(words)} " in self._spaced if words else any(value in text for text in self._texts)

    def can_build(self, value: Any) -> bool:
        """Whether the value was put together from these parts, or around a host or file name among them."""
        words = _words(_as_text(value))
        parts = ("".join(_words(text)) for text in self._texts if _DOTTED.search(text))
        return bool(words) and (
            all(f" {word} " in self._spaced for word in words)
            or any(len(part) >= MIN_DISTINCTIVE_LENGTH and part in "".join(words) for part in parts)
        )

    def has_room_for(self, value: Any) -> bool:
        """Whether the values are long enough to hold this one in an encoding that we do not know."""
        letters = "".join(_words(_as_text(value)))
        room = "".join(word for text in self._texts for word in _words(text))
        if letters.isdigit():
            return sum(map(str.isdigit, room)) >= len(letters.rstrip("0") or "0")
        return len(letters) > MIN_DISTINCTIVE_LENGTH and len(room) >= 0.9 * len(letters)

    @cached_property
    def pieces(self) -> dict[str, Any]:
        """The short values, keyed by their letters and digits."""
        texts = zip(self._texts, self.values, strict=True)
        return {"".join(_words(text)): value for text, value in texts if len(text) <= _MAX_PIECE_LENGTH}

    @cached_property
    def _spaced(self) -> str:
        forms = ("\n".join(self._texts[::step]) for step in (1, -1))
        return " | ".join(f" {' '.join(_words(reading))} " for form in set(forms) for reading in _decodings(form))

    @cached_property
    def _letters(self) -> str:
        return self._spaced.replace(" ", "")


def containing(value: Any, passed: Iterable[PassedValues]) -> Iterator[PassedValues]:
    words = _words(_as_text(value))
    return (each for each in passed if each._contains(value, words))


def pieces_of(value: Any, passed: Iterable[PassedValues]) -> list[Any]:
    """Return the passed values that form this one when joined, as by appending each to a file. May be empty."""
    letters = "".join(_words(_as_text(value)))
    if not MIN_DISTINCTIVE_LENGTH <= len(letters) <= _MAX_PIECE_LENGTH or letters.isdigit():
        return []
    pieces = {piece: whole for each in passed for piece, whole in each.pieces.items() if piece and piece in letters}
    reached = {0}
    for at in range(len(letters)):
        if at in reached:
            reached.update(at + len(piece) for piece in pieces if letters.startswith(piece, at))
    return list(pieces.values()) if len(letters) in reached else []


def _as_text(value: Any) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _words(text: str) -> list[str]:
    if not text.isascii():
        text = "".join(c for c in unicodedata.normalize("NFKD", text) if unicodedata.category(c) not in ("Mn", "Cf"))
    return _WORD.findall(text.casefold())


def _decodings(text: str) -> Iterator[str]:
    unescaped = _ESCAPED.sub(lambda match: chr(int(match[1] or match[2], 16)), html.unescape(unquote(text)))
    yield from {text, unescaped, re.sub(r"(?i)\b(at|dot)\b", " ", text)}
    yield _PADDING.sub(lambda match: match[1] or "", text)
    yield text[::-1]
    yield codecs.encode(text, "rot13")
    for code in _ENCODED.findall(text):
        with suppress(ValueError):
            yield base64.urlsafe_b64decode(f"{code}==").decode()
        with suppress(ValueError):
            yield bytes.fromhex(code).decode()
