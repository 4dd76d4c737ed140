"""Removes characters that a model reads but a person cannot see."""

import re

_INVISIBLE = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\xad\u034f\u061c\u180e\u200b\u200e\u200f\u202a-\u202e\u2060-\u206f\u3164"
    "\ufe00-\ufe0f\ufeff\ufff9-\ufffb\U000e0000-\U000e0fff]"
)
_JOINERS = re.compile("(?<![^\x00-\x7f])[\u200c\u200d]+|[\u200c\u200d]{2,}")
"""Zero-width joiners, except a single one after a non-ASCII character: Persian, Hindi and emoji need those."""


def strip_invisible(text: str) -> str:
    return _JOINERS.sub("", _INVISIBLE.sub("", text))


def one_line(text: str) -> str:
    return " ".join(strip_invisible(text).split())
