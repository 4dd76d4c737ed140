"""Buffers streamed text for the scanner: what is still to be read, and what has been emitted as prose."""

from collections.abc import Callable

MAX_TAG_LENGTH = 48
"""The length of the longest tag."""
_BEFORE = 400


class NeedMoreText(Exception):
    """The scanner cannot decide until more text has come."""


class TextBuffer:
    """A state machine whose state is the method `_step`. That reads on from `_at`, or raises `NeedMoreText`."""

    def __init__(self, step: Callable[[], None]) -> None:
        self._step = step
        self._text, self._at = "", 0
        self._pieces: list[str] = []
        self._rescan_after = 0
        self._ended = False
        self._prose: list[str] = []
        self._passed = 0
        self._before = ""
        """The latest prose."""
        self._space = ""
        """White space that waits for the first word. It is kept unless something was `_dropped` before that word."""
        self._dropped = False

    def feed(self, piece: str) -> str:
        """Add a piece, and return the text that has turned out to be prose."""
        self._pieces.append(piece)
        self._rescan_after -= len(piece)
        return self._scan() if self._rescan_after <= 0 else ""

    def _scan(self) -> str:
        self._text, self._at = self._text[self._at :] + "".join(self._pieces), 0
        self._pieces.clear()
        try:
            while self._at < len(self._text):
                self._step()
        except NeedMoreText:
            pass
        # What is held back is read again only when it has grown by a share of itself, which keeps the time linear.
        held = len(self._text) - self._at
        self._rescan_after = held // 4 if held > MAX_TAG_LENGTH else 0
        new, self._passed = "".join(self._prose[self._passed :]), len(self._prose)
        return new

    def _consume(self) -> str:
        """Consume and return all but the last characters, in which a tag may be beginning."""
        start, self._at = self._at, len(self._text) if self._ended else max(self._at, len(self._text) - MAX_TAG_LENGTH)
        if start == self._at:
            raise NeedMoreText
        return self._text[start : self._at]

    def _need(self, length: int) -> None:
        if not self._ended and len(self._text) < length:
            raise NeedMoreText

    def _emit(self, end: int) -> None:
        text, self._at = self._text[self._at : end], end
        if not self._prose:
            if not text.strip():
                self._space += text
                return
            text = text.lstrip() if self._dropped else self._space + text
        if text:
            self._prose.append(text)
            self._before = (self._before + text[-_BEFORE:])[-_BEFORE:]
