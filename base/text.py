"""Small operations on text that came from outside."""

import json
import re
import unicodedata
from typing import Any

from handrail.base.secrets import excerpt

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_NOT_PLAIN = re.compile(r"[^\t\n -~]")
# Letters, marks and symbols by their category, which are drawn as nothing all the same.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\ufffc\U0001d159\U000e0100-\U000e01ef]"
)


def well_formed(text: str) -> str:
    """Replace lone surrogates, as in an undecodable file name. No store or provider can encode them."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode()


def to_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def clip(text: str, limit: int) -> str:
    """Shorten to `limit` characters. Secrets are masked first, since half of one would not be recognised later."""
    return text if len(text) <= limit else excerpt(text, 0, limit - 1)[: limit - 1] + "…"


def escaped(text: str) -> str:
    """Escape control characters, and those that reorder a line."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def call_line(tool: str, args: dict[str, Any]) -> str:
    return revealed(f"{tool}({', '.join(f'{name}={to_json(value)}' for name, value in args.items())})")


def revealed(text: str) -> str:
    """Escape each character that is invisible, or that changes how others are drawn."""

    def escape(match: re.Match[str]) -> str:
        hidden = unicodedata.category(match[0])[0] in "CZ" or _BLANK.match(match[0])
        return ascii(match[0])[1:-1] if hidden else match[0]

    return _NOT_PLAIN.sub(escape, text)
