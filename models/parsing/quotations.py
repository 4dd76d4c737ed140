"""Recognises markup that a model only quotes: by the marks around it, or because the conversation already holds it."""

# ruff: noqa: RUF001  (quotation marks of many languages)

import re
from collections.abc import Sequence
from functools import cached_property

from langchain_core.messages import BaseMessage

from handrail.base.notes import origin_of

_LAYOUT = re.compile(r"\\+[nrt]?|\s+")
_UNICODE = re.compile(r"\\u([0-9a-fA-F]{4})")
_MAX_SEARCHED = 10**9

_CLOSED = re.compile(r""""[^"]*"|„[^“”"]*[“”"]|[“”][^”]*”|«[^»]*»|»[^«]*«|「[^」]*」|『[^』]*』""")
_OPENING = re.compile(r"""["“”„«»「『]|(?<!\w)['‘‚][^'’‘]*\Z""")
_CLOSING = re.compile(r"""["“”«»」』]|['’‘](?!\w)""")
_HTML = re.compile(r"<(/?)(?:pre|code|blockquote|q)\b")


def is_quoted(before: str, after: str) -> bool:
    """Whether the text between these two stands in quotation marks, or in code that no backtick marks."""
    paragraph = before.rpartition("\n\n")[2]
    if paragraph != before and paragraph.startswith(("    ", "\t")):
        return True
    if _HTML.findall(before)[-1:] == [""] and _HTML.findall(after)[:1] == ["/"]:
        return True
    return bool(_OPENING.search(_CLOSED.sub("", paragraph)) and _CLOSING.search(after))


class Quotations:
    def __init__(self, messages: Sequence[BaseMessage] = ()) -> None:
        self._messages = messages
        self._searched = 0

    def __contains__(self, markup: str) -> bool:
        return self.is_from_outside(markup) or self._holds(self._typed, markup)

    def is_from_outside(self, markup: str) -> bool:
        """Whether a tool's result or piped text holds the markup."""
        return self._holds(self._outside, markup)

    def _holds(self, text: str, markup: str) -> bool:
        self._searched += len(text)  # past the limit all counts as quoted, which keeps the time linear
        return bool(text) if self._searched > _MAX_SEARCHED else _normalized(markup) in text

    @cached_property
    def _outside(self) -> str:
        """The text of results and piped input. Errors are left out, since they may show the model how to call."""
        results = [m for m in self._messages if m.type == "tool" and getattr(m, "status", None) != "error"]
        return "\0".join(_normalized(m.text) for m in results + [m for m in self._messages if origin_of(m) == "piped"])

    @cached_property
    def _typed(self) -> str:
        return "\0".join(_normalized(m.text) for m in self._messages if m.type == "human" and origin_of(m) == "user")


def _normalized(text: str) -> str:
    """Remove white space and escapes, so that text compares equal inside and outside a JSON string."""
    return _LAYOUT.sub("", _UNICODE.sub(lambda escape: chr(int(escape[1], 16)), text))
