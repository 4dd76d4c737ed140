"""A terminal while a run goes on: the answer so far, and below it what is running and for how long."""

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
from handrail.cli.input.keyboard import in_foreground, muted

_FRAME_SECONDS = 0.08
_SPINNER = "|/-\\"


class Screen:
    """Finished lines are printed once and scroll away. Only the unfinished rest, the foot, is drawn again."""

    def __init__(self) -> None:
        self.activity = ""
        self._console = Console(file=sys.stdout, markup=False, emoji=False, highlight=False)
        self._markdown = Markdown(self._console)
        self._lock = threading.RLock()
        self._foot: LiveRender | None = None
        self._unfinished: list[str] = []
        self._printed = self._in_foreign_line = False
        self._since = time.monotonic()

    @contextmanager
    def shown(self) -> Iterator[None]:
        done = threading.Event()
        self._since = time.monotonic()
        threading.Thread(target=self._animate, args=[done], daemon=True).start()
        try:
            with muted(), redirect_stderr(cast(TextIO, _AboveTheFoot(self, sys.stderr))):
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
        """Whether any of the reply stays on the screen."""
        with self._lock:
            self._erase()
            if discard:
                self._markdown.held.clear()
            elif any(self._unfinished):
                self._finish_line()
            self._markdown.end()
            printed, self._printed, self._unfinished = self._printed, False, []
            self._since = time.monotonic()
            return printed

    def pass_on(self, stream: TextIO, text: str) -> int:
        """The foot stays away while another's line is open, as that of a download's progress bar is."""
        with self._lock:
            self._erase()
            written = stream.write(text)
            stream.flush()
            self._in_foreign_line = not text.endswith("\n") if text else self._in_foreign_line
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
                if not done.is_set() and not self._in_foreign_line and in_foreground():
                    self._draw()

    def _draw(self) -> None:
        console, seconds = self._console, time.monotonic() - self._since
        self._unfinished = ["".join(self._unfinished)]
        parts = list(self._markdown.draft(self._unfinished[0][-console.width * console.height :]))
        if not parts:
            spinner = _SPINNER[int(seconds * 6) % len(_SPINNER)]
            status = f"{spinner} {escaped(self.activity) or 'Working'} ({seconds:.0f} s, Ctrl-C stops)"
            parts = [Text(status, "dim", no_wrap=True, overflow="ellipsis")]
        # What has scrolled out of the window cannot be erased.
        lines = console.render_lines(Group(*parts), pad=False)[-max(console.height - 1, 1) :]
        self._erase()
        self._foot = LiveRender(SegmentLines(lines, new_lines=True), vertical_overflow="visible")
        console.print(self._foot)

    def _erase(self) -> None:
        if foot := self._foot:
            self._foot = None
            self._console.control(foot.position_cursor())


class _AboveTheFoot:
    """Stands in for stderr."""

    def __init__(self, screen: Screen, stream: TextIO) -> None:
        self._screen, self._stream = screen, stream

    def write(self, text: str) -> int:
        return self._screen.pass_on(self._stream, text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
