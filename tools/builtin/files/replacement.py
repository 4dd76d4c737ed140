"""Replaces one passage of a text. A model quotes what `read_file` showed: LF line ends, and secrets masked."""

import re

from handrail.base.errors import ToolError
from handrail.base.secrets import MASK, excerpt, hide_known
from handrail.tools.builtin.files.diff import common_prefix_length

_LINE_END = re.compile(r"\r\n?|\n")


def with_unix_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def replace_once(text: str, old: str, new: str, name: str) -> str:
    """Replace the only occurrence of `old`, or append `new` if `old` is empty. The text keeps its line ends."""
    plain, old, new = map(with_unix_newlines, (text, old, new))
    if old == new:
        raise ToolError("old and new are the same, so nothing would change.")
    shown = hide_known(plain)
    if shown != plain and (MASK in old or MASK in new):
        raise ToolError(f"{name} holds a secret, which you saw as {MASK}. Leave that part out of old and new.")
    if old:
        start = _find(old, plain, shown, name)
    else:
        start, new = len(plain), _as_last_line(new, plain)
    # What the two have in common stays untouched, which matters where line ends are mixed.
    head = common_prefix_length(old, new)
    tail = common_prefix_length(old[head:][::-1], new[head:][::-1])
    first, last = _offset(text, start + head), _offset(text, start + len(old) - tail)
    line_end = _LINE_END.search(text, first) or _LINE_END.search(text)
    return text[:first] + new[head : len(new) - tail].replace("\n", line_end[0] if line_end else "\n") + text[last:]


def _find(old: str, plain: str, shown: str, name: str) -> int:
    """Return where `old` is in `plain`. The masked text is searched, so that no error confirms a guess at a secret."""
    position = shown.find(old)
    if position >= 0 and shown.find(old, position + 1) >= 0:
        raise ToolError(f"old is in {name} more than once. Give more of the text around it, in old and in new.")
    start = plain.find(old) if position >= 0 else -1
    while start >= 0:
        if excerpt(plain, 0, start) == shown[:position] and excerpt(plain, start, start + len(old)) == old:
            return start
        start = plain.find(old, start + 1)
    raise ToolError(f"old is not in {name}. Use read_file, and copy the text exactly.")


def _as_last_line(new: str, plain: str) -> str:
    """Start `new` on a line of its own, and end it with a line end if the text had one."""
    if plain.endswith("\n"):
        return new.removesuffix("\n") + "\n"
    return "\n" + new.removeprefix("\n") if plain else new


def _offset(text: str, position: int) -> int:
    """Convert a position in `with_unix_newlines(text)` to one in `text`."""
    for pair in re.finditer("\r\n", text):
        if pair.start() >= position:
            break
        position += 1
    return position
