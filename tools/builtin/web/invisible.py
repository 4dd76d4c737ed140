"""Characters that a model reads and a person does not see."""

import re

_INVISIBLE = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\xad\u034f\u061c\u180e\u200b\u200e\u200f\u202a-\u202e\u2060-\u206f\u3164"
    "\ufe00-\ufe0f\ufeff\ufff9-\ufffb\U000e0000-\U000e0fff]"
)
_JOINERS = re.compile("(?<![^\x00-\x7f])[\u200c\u200d]+|[\u200c\u200d]{2,}")
"""One after a letter of Persian or Hindi, or in an emoji, is part of the spelling."""


def without_invisible(text: str) -> str:
    return _JOINERS.sub("", _INVISIBLE.sub("", text))


def one_line(text: str) -> str:
    return " ".join(without_invisible(text).split())
