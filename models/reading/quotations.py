"""Recognises markup that a model only repeats from a tool's result, whatever it says around it."""

import re
from collections.abc import Sequence
from functools import cached_property

from langchain_core.messages import BaseMessage

_LAYOUT = re.compile(r"\\+[nrt]?|\s+")
_UNICODE = re.compile(r"\\u([0-9a-fA-F]{4})")
_MOST_SEARCHES = 256


class Quotations:
    def __init__(self, messages: Sequence[BaseMessage] = ()) -> None:
        self._messages = messages
        self._searches = 0

    def __contains__(self, markup: str) -> bool:
        self._searches += 1
        if self._searches > _MOST_SEARCHES:  # each search reads all results, and the time has to stay linear
            return bool(self._results)
        return _squeezed(markup) in self._results

    @cached_property
    def _results(self) -> str:
        """Not errors, which may show the model how to call, and not Handrail's own feedback."""
        results = (m for m in self._messages if m.type == "tool" and getattr(m, "status", None) != "error")
        return "\0".join(_squeezed(message.text) for message in results)


def _squeezed(text: str) -> str:
    """The same, whether the text stood in a result as it is or inside a JSON string."""
    return _LAYOUT.sub("", _UNICODE.sub(lambda escape: chr(int(escape[1], 16)), text))
