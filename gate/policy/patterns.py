"""The `*` in a permission's value, which stands for a part of one address, name or path."""

import re
from urllib.parse import unquote

from handrail.base.text import revealed
from handrail.gate.taint.occurrence import with_lower_domains

_MAX_VALUE_LENGTH = 4_000
_IN_NAME = re.compile(r"[\w.+'-]")
_IN_HOST = re.compile(r"[A-Za-z0-9.-]")
_IN_PATH = re.compile(r"[\w.+'()/ -]")
_IN_URL = re.compile(r"[\w.+()/~%?=&#-]", re.ASCII)
# A way up and out of the folder, or a blank after which a tool might see a second path.
_ESCAPE = re.compile(r"(^|[/\\ ])\.\.+([/\\ ?#]|$)| [/.]|\\")


def is_pattern(value: object) -> bool:
    return isinstance(value, str) and "*" in value


def names_something(pattern: str) -> bool:
    """Whether the pattern narrows the target. `*` and `*@*` do not, so they do not show whom the user means."""
    return any(character.isalnum() for character in pattern.rpartition("://")[2])


def matches(pattern: str, value: object) -> bool:
    if pattern == "*":
        return True
    if not isinstance(value, str) or len(value) > _MAX_VALUE_LENGTH or revealed(value) != value:
        return False
    if _ESCAPE.search(unquote(unquote(value))):
        return False
    value, (before, *pieces) = with_lower_domains(value), _lowered(pattern).split("*")
    # Every place in the value that the pattern so far can reach. A regular expression could backtrack for long.
    reached = {len(before)} if value.startswith(before) else set()
    for piece in pieces:
        allowed = _allowed(before)
        for index in range(min(reached, default=len(value)), len(value)):
            if index in reached and allowed.match(value[index]):
                reached.add(index + 1)
        reached = {index + len(piece) for index in reached if value.startswith(piece, index)}
        before += f"*{piece}"
    return len(value) in reached


def _lowered(pattern: str) -> str:
    name, at, domain = pattern.partition("@")
    return pattern if "/" in pattern else name + at + domain.lower()


def _allowed(before: str) -> re.Pattern[str]:
    """Return the characters that a `*` may match after this prefix of its pattern."""
    _, scheme, rest = before.partition("://")
    if scheme:
        return _IN_URL if "/" in rest else _IN_HOST
    if "/" in before:
        return _IN_PATH
    return _IN_HOST if "@" in before else _IN_NAME
