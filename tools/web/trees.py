"""Parses HTML into the tree that a browser would build, within limits of time and depth."""

import io
import re
import time
from xml.etree.ElementTree import Element

import tinyhtml5

from handrail.base.errors import ToolError
from handrail.base.text import well_formed

DEEPEST = 512
"""As in browsers."""
_PLAIN_TAG = re.compile(r"(?:\{[^{}]*\})?([a-z][a-z0-9-]*)")


def too_complex() -> ToolError:
    return ToolError("The page is too complex to read. Try another source.")


def check_time(deadline: float) -> None:
    if time.monotonic() > deadline:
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
    level = [root]
    for _ in range(DEEPEST):
        for element in level:
            if not isinstance(tag := element.tag, str):
                empty(element)
            elif not (tag.isascii() and tag.isalnum()):
                element.tag = plain[1] if (plain := _PLAIN_TAG.fullmatch(tag)) else "span"
        if not (level := [child for element in level for child in element]):
            return root
    raise ToolError("The page is nested too deeply to be read. Try another source.")


def empty(element: Element) -> None:
    tail = element.tail
    element.clear()
    element.tag, element.tail = "span", tail
