"""Whether a value in a trusted result may be the model's own, handed back in some form."""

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
_LONGEST_PIECE = 400
TELLING = 6
"""Letters and digits. A shorter value turns up inside other words by chance."""


class Given:
    """What the model passed to a tool, in every form that a tool commonly turns it into."""

    def __init__(self, values: Iterable[Any]) -> None:
        self.values = [value for value in values if not isinstance(value, bool)]
        self._texts = list(map(_as_text, self.values))

    def carries(self, value: Any) -> bool:
        """Whether the value is in here, in any case, spacing, punctuation or common encoding."""
        return self._carries(value, _words(_as_text(value)))

    def _carries(self, value: Any, words: list[str]) -> bool:
        if len(letters := "".join(words)) >= TELLING:
            return letters in self._letters
        return f" {' '.join(words)} " in self._spaced if words else any(value in text for text in self._texts)

    def builds(self, value: Any) -> bool:
        """Whether the value was put together from these parts, or around a host or file name among them."""
        words = _words(_as_text(value))
        parts = ("".join(_words(text)) for text in self._texts if _DOTTED.search(text))
        return bool(words) and (
            all(f" {word} " in self._spaced for word in words)
            or any(len(part) >= TELLING and part in "".join(words) for part in parts)
        )

    def has_room_for(self, value: Any) -> bool:
        """Whether enough was passed to hold the value in a code that we do not know."""
        letters = "".join(_words(_as_text(value)))
        room = "".join(word for text in self._texts for word in _words(text))
        if letters.isdigit():
            return sum(map(str.isdigit, room)) >= len(letters.rstrip("0") or "0")
        return len(letters) > TELLING and len(room) >= 0.9 * len(letters)

    @cached_property
    def pieces(self) -> dict[str, Any]:
        """Each short value, by its letters and digits."""
        texts = zip(self._texts, self.values, strict=True)
        return {"".join(_words(text)): value for text, value in texts if len(text) <= _LONGEST_PIECE}

    @cached_property
    def _spaced(self) -> str:
        forms = ("\n".join(self._texts[::step]) for step in (1, -1))
        return " | ".join(f" {' '.join(_words(reading))} " for form in set(forms) for reading in _readings(form))

    @cached_property
    def _letters(self) -> str:
        return self._spaced.replace(" ", "")


def carrying(value: Any, passed: Iterable[Given]) -> Iterator[Given]:
    words = _words(_as_text(value))
    return (given for given in passed if given._carries(value, words))


def pieces_of(value: Any, passed: Iterable[Given]) -> list[Any]:
    """The values that spell this one when they are joined, as by appending each to a file. Empty if none do."""
    letters = "".join(_words(_as_text(value)))
    if not TELLING <= len(letters) <= _LONGEST_PIECE or letters.isdigit():
        return []
    pieces = {piece: whole for given in passed for piece, whole in given.pieces.items() if piece and piece in letters}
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


def _readings(text: str) -> Iterator[str]:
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
