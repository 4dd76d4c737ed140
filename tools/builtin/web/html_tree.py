"""Parses HTML into the tree that a browser would build, within limits of time and depth."""

import io
import re
import time
from collections.abc import Iterator
from xml.etree.ElementTree import Element

import tinyhtml5

from handrail.base.errors import ToolError
from handrail.base.text import well_formed

MAX_DEPTH = 512
"""Deeper elements become siblings, as in browsers. Pages with unclosed tags reach this depth."""
_PLAIN_TAG = re.compile(r"(?:\{[^{}]*\})?([a-z][a-z0-9-]*)")


def too_complex() -> ToolError:
    return ToolError("The page is too complex to read. Try another source.")


def check_deadline(deadline: float) -> None:
    """Raise if the deadline has passed. It is in this thread's CPU time, so that load on the machine does not count."""
    if time.thread_time() > deadline:
        raise too_complex()


class _DeadlineInput(io.StringIO):
    """Parser input that checks the deadline on each read, since some markup takes the parser quadratic time."""

    def __init__(self, html: str, deadline: float) -> None:
        super().__init__(html)
        self._deadline = deadline

    def read(self, size: int | None = -1, /) -> str:
        check_deadline(self._deadline)
        return super().read(min(size, 1024) if size else size)


def parse_html(html: str, deadline: float) -> Element:
    """Parse HTML. Tags lose their namespace, and comments become empty `span`s."""
    root: Element = tinyhtml5.parse(
        _DeadlineInput(well_formed(html), deadline), namespace_html_elements=False, scripting=True
    )
    level, depth = [root], 1
    while level:
        for element in level:
            if not isinstance(tag := element.tag, str):
                clear_element(element)
            elif not (tag.isascii() and tag.isalnum()):
                element.tag = plain[1] if (plain := _PLAIN_TAG.fullmatch(tag)) else "span"
            if depth == MAX_DEPTH:
                element[:] = list(_flattened(element))
        level, depth = [child for element in level for child in element], depth + 1
    return root


def _flattened(parent: Element) -> Iterator[Element]:
    """Yield all descendants as childless siblings, keeping the text in order."""
    stack = list(reversed(parent))
    while stack:
        element = stack.pop()
        if len(element):
            after = Element("span")
            after.tail, element.tail = element.tail, None
            stack += [after, *reversed(element)]
            del element[:]
        yield element


def clear_element(element: Element) -> None:
    tail = element.tail
    element.clear()
    element.tag, element.tail = "span", tail
