"""Parses HTML into the tree that a browser would build, within limits of time and depth."""

import io
import re
import time
from collections.abc import Iterator
from xml.etree.ElementTree import Element

import tinyhtml5

from handrail.base.errors import ToolError
from handrail.base.text import well_formed

DEEPEST = 512
"""As in browsers, which put what lies deeper side by side. Tags that are never closed get there."""
_PLAIN_TAG = re.compile(r"(?:\{[^{}]*\})?([a-z][a-z0-9-]*)")


def too_complex() -> ToolError:
    return ToolError("The page is too complex to read. Try another source.")


def check_time(deadline: float) -> None:
    """In this thread's CPU time, so that a busy machine refuses no page."""
    if time.thread_time() > deadline:
        raise too_complex()


class _Source(io.StringIO):
    """Some markup takes the parser quadratic time, and this is where it can be stopped."""

    def __init__(self, html: str, deadline: float) -> None:
        super().__init__(html)
        self._deadline = deadline

    def read(self, size: int | None = -1, /) -> str:
        check_time(self._deadline)
        return super().read(min(size, 1024) if size else size)


def tree_of(html: str, deadline: float) -> Element:
    """Each tag is a plain name, and a comment is an empty `span`."""
    root: Element = tinyhtml5.parse(_Source(well_formed(html), deadline), namespace_html_elements=False, scripting=True)
    level, depth = [root], 1
    while level:
        for element in level:
            if not isinstance(tag := element.tag, str):
                empty(element)
            elif not (tag.isascii() and tag.isalnum()):
                element.tag = plain[1] if (plain := _PLAIN_TAG.fullmatch(tag)) else "span"
            if depth == DEEPEST:
                element[:] = list(_side_by_side(element))
        level, depth = [child for element in level for child in element], depth + 1
    return root


def _side_by_side(parent: Element) -> Iterator[Element]:
    """All that is inside it, each without its children, and with the text in its order."""
    waiting = list(reversed(parent))
    while waiting:
        element = waiting.pop()
        if len(element):
            after = Element("span")
            after.tail, element.tail = element.tail, None
            waiting += [after, *reversed(element)]
            del element[:]
        yield element


def empty(element: Element) -> None:
    tail = element.tail
    element.clear()
    element.tag, element.tail = "span", tail
