"""The live display of a run: the answer so far, and below it what is running and for how long."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from typing import Any, TextIO, cast

from rich.console import Console, Group
from rich.live_render import LiveRender
from rich.segment import SegmentLines
from rich.text import Text

from handrail.base.text import escaped
from handrail.cli.display.markdown import Markdown
from handrail.cli.input.keyboard import echo_off, in_foreground

_FRAME_SECONDS = 0.08
_SPINNER = "|/-\\"


class Screen:
    """Prints finished lines once, and redraws only the footer: the unfinished text, or a spinner."""

    def __init__(self) -> None:
        self.activity = ""
        self._console = Console(file=sys.stdout, markup=False, emoji=False, highlight=False)
        self._markdown = Markdown(self._console)
        self._lock = threading.RLock()
        self._footer: LiveRender | None = None
        self._unfinished: list[str] = []
        self._printed = self._stderr_line_open = False
        self._since = time.monotonic()

    @contextmanager
    def display(self) -> Iterator[None]:
        done = threading.Event()
        self._since = time.monotonic()
        threading.Thread(target=self._animate, args=[done], daemon=True).start()
        try:
            with echo_off(), redirect_stderr(cast(TextIO, _StderrProxy(self, sys.stderr))):
                yield
        finally:
            done.set()
            self.end_text()

    def write(self, text: str) -> None:
        first, *others = escaped(text).split("\n")
        with self._lock:
            self._unfinished.append(first)
            for piece in others:
                self._finish_line()
                self._unfinished.append(piece)

    def end_text(self, *, discard: bool = False) -> bool:
        """Finish the current reply. Return whether any of it stays on the screen."""
        with self._lock:
            self._erase()
            if discard:
                self._markdown.table_rows.clear()
            elif any(self._unfinished):
                self._finish_line()
            self._markdown.end()
            printed, self._printed, self._unfinished = self._printed, False, []
            self._since = time.monotonic()
            return printed

    def write_through(self, stream: TextIO, text: str) -> int:
        """Write to stderr above the footer. The footer stays hidden while a line is open, as in a progress bar."""
        with self._lock:
            self._erase()
            written = stream.write(text)
            stream.flush()
            self._stderr_line_open = not text.endswith("\n") if text else self._stderr_line_open
            return written

    def _finish_line(self) -> None:
        line, self._unfinished = "".join(self._unfinished).removesuffix("\\r"), []
        if self._printed or line.strip():
            self._erase()
            self._printed = True
            self._markdown.add(line)

    def _animate(self, done: threading.Event) -> None:
        while not self._console.is_dumb_terminal and not done.wait(_FRAME_SECONDS):
            with self._lock, self._console:  # one write a frame, or it would flicker
                if not done.is_set() and not self._stderr_line_open and in_foreground():
                    self._draw()

    def _draw(self) -> None:
        console, seconds = self._console, time.monotonic() - self._since
        self._unfinished = ["".join(self._unfinished)]
        parts = list(self._markdown.render_unfinished(self._unfinished[0][-console.width * console.height :]))
        if not parts:
            spinner = _SPINNER[int(seconds * 6) % len(_SPINNER)]
            status = f"{spinner} {escaped(self.activity) or 'Working'} ({seconds:.0f} s, Ctrl-C stops)"
            parts = [Text(status, "dim", no_wrap=True, overflow="ellipsis")]
        # What has scrolled out of the window cannot be erased.
        lines = console.render_lines(Group(*parts), pad=False)[-max(console.height - 1, 1) :]
        self._erase()
        self._footer = LiveRender(SegmentLines(lines, new_lines=True), vertical_overflow="visible")
        console.print(self._footer)

    def _erase(self) -> None:
        if footer := self._footer:
            self._footer = None
            self._console.control(footer.position_cursor())


class _StderrProxy:
    """Replaces stderr while the screen is live, so that other output does not mix with the footer."""

    def __init__(self, screen: Screen, stream: TextIO) -> None:
        self._screen, self._stream = screen, stream

    def write(self, text: str) -> int:
        return self._screen.write_through(self._stream, text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
