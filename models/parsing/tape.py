"""Text that comes in pieces: what is still to be read, and what has been passed on as prose."""

from collections.abc import Callable

TAG = 48
"""The length of the longest tag."""
_BEFORE = 400


class Wait(Exception):
    """The text so far does not settle it."""


class Tape:
    """Takes `_step` after `_step`. Each reads on from `_at`, or raises `Wait` to be repeated with more text."""

    def __init__(self, step: Callable[[], None]) -> None:
        self._step = step
        self._text, self._at = "", 0
        self._pieces: list[str] = []
        self._patience = 0
        self._ended = False
        self._prose: list[str] = []
        self._passed = 0
        self._before = ""
        """The latest prose."""
        self._space = ""
        """White space that waits for the first word. It is kept unless something was `_dropped` before that word."""
        self._dropped = False

    def feed(self, piece: str) -> str:
        """Returns the text that has turned out to be prose."""
        self._pieces.append(piece)
        self._patience -= len(piece)
        return self._scan() if self._patience <= 0 else ""

    def _scan(self) -> str:
        self._text, self._at = self._text[self._at :] + "".join(self._pieces), 0
        self._pieces.clear()
        try:
            while self._at < len(self._text):
                self._step()
        except Wait:
            pass
        # What is held back is read again only when it has grown by a share of itself, which keeps the time linear.
        held = len(self._text) - self._at
        self._patience = held // 4 if held > TAG else 0
        new, self._passed = "".join(self._prose[self._passed :]), len(self._prose)
        return new

    def _pass_over(self) -> str:
        """All but the last characters, in which a tag may be beginning."""
        start, self._at = self._at, len(self._text) if self._ended else max(self._at, len(self._text) - TAG)
        if start == self._at:
            raise Wait
        return self._text[start : self._at]

    def _need(self, length: int) -> None:
        if not self._ended and len(self._text) < length:
            raise Wait

    def _say(self, end: int) -> None:
        text, self._at = self._text[self._at : end], end
        if not self._prose:
            if not text.strip():
                self._space += text
                return
            text = text.lstrip() if self._dropped else self._space + text
        if text:
            self._prose.append(text)
            self._before = (self._before + text[-_BEFORE:])[-_BEFORE:]
