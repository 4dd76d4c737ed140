"""Collects what the code prints, in bounded memory."""

import codecs

from handrail.base.secrets import cut_margin, excerpt
from handrail.prompts import render

_HEAD, _TAIL = 6_000, 2_000


class CapturedOutput:
    """Keeps the start and the end of what is printed. The answer is usually at the end."""

    def __init__(self) -> None:
        self._head, self._tail, self._length = "", "", 0
        self._margin = cut_margin()
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def add(self, data: bytes) -> None:
        """Add the next bytes. Empty bytes mean the end."""
        text = self._decoder.decode(data, final=not data)
        self._head += text[: _HEAD + self._margin - len(self._head)]
        self._tail = (self._tail + text)[-_TAIL - self._margin :]
        self._length += len(text)

    def __str__(self) -> str:
        if (lost := self._length - _HEAD - _TAIL) <= 0:
            rest = self._length - len(self._head)
            return (self._head + self._tail[len(self._tail) - rest :]).rstrip()
        head, tail = excerpt(self._head, 0, _HEAD), excerpt(self._tail, len(self._tail) - _TAIL, len(self._tail))
        return f"{head}\n{render('sandbox/cut', count=lost)}\n{tail}".rstrip()
