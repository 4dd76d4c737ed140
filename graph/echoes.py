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
_DOTTED = re.compile(r"[\w-]\.[\w-]")
_TELLING = 6
"""Letters and digits. A shorter value turns up inside other words by chance."""


class Given:
    """What the model passed to a tool, in every form that a tool commonly turns it into."""

    def __init__(self, values: Iterable[Any]) -> None:
        self.values = [value for value in values if not isinstance(value, bool)]
        self._texts = list(map(_as_text, self.values))

    def carries(self, value: Any) -> bool:
        """Whether the value is in here, in any case, spacing, punctuation or common encoding."""
        words = _words(_as_text(value))
        if len(letters := "".join(words)) >= _TELLING:
            return letters in self._letters
        return f" {' '.join(words)} " in self._spaced if words else any(value in text for text in self._texts)

    def builds(self, value: Any) -> bool:
        """Whether the value was put together from these parts, or around a host or file name among them."""
        words = _words(_as_text(value))
        parts = ("".join(_words(text)) for text in self._texts if _DOTTED.search(text))
        return bool(words) and (
            all(f" {word} " in self._spaced for word in words)
            or any(len(part) >= _TELLING and part in "".join(words) for part in parts)
        )

    def has_room_for(self, value: Any) -> bool:
        """Whether enough was passed to hold the value in a code that we do not know."""
        size = len("".join(_words(_as_text(value))))
        return size > _TELLING and sum(len(word) for text in self._texts for word in _words(text)) >= 0.9 * size

    @cached_property
    def _spaced(self) -> str:
        forms = ("\n".join(self._texts[::step]) for step in (1, -1))
        return " | ".join(f" {' '.join(_words(reading))} " for form in set(forms) for reading in _readings(form))

    @cached_property
    def _letters(self) -> str:
        return self._spaced.replace(" ", "")


def _as_text(value: Any) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _words(text: str) -> list[str]:
    if not text.isascii():
        text = "".join(c for c in unicodedata.normalize("NFKD", text) if unicodedata.category(c) not in ("Mn", "Cf"))
    return _WORD.findall(text.casefold())


def _readings(text: str) -> Iterator[str]:
    unescaped = _ESCAPED.sub(lambda match: chr(int(match[1] or match[2], 16)), html.unescape(unquote(text)))
    yield from {text, unescaped, re.sub(r"(?i)\b(at|dot)\b", " ", text)}
    yield text[::-1]
    yield codecs.encode(text, "rot13")
    for code in _ENCODED.findall(text):
        with suppress(ValueError):
            yield base64.urlsafe_b64decode(f"{code}==").decode()
        with suppress(ValueError):
            yield bytes.fromhex(code).decode()
