"""A program on a real pseudo-terminal, and what a person would see of it."""

import os
import time
from contextlib import suppress

import pexpect
import pyte


class Terminal:
    def __init__(self, *command, rows=24, columns=80):
        self._screen = pyte.HistoryScreen(columns, rows, history=10_000)
        self._stream = pyte.Stream(self._screen)
        self.raw = ""
        environment = {name: value for name, value in os.environ.items() if name not in ("COLUMNS", "LINES")}
        self.child = pexpect.spawn(
            command[0], list(command[1:]), env=environment, encoding="utf-8", dimensions=(rows, columns)
        )
        self._screen.write_process_input = self.child.send

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.child.close(force=True)

    @property
    def text(self):
        """With the lines that have scrolled away."""
        screen = self._screen
        gone = ("".join(line[x].data for x in range(screen.columns)) for line in screen.history.top)
        return "\n".join(line.rstrip() for line in [*gone, *screen.display]).rstrip()

    def wait(self, ending, then=""):
        """Until `ending` is the last thing on the screen, or until it is true of the screen's text."""
        deadline = time.monotonic() + 120
        while not (ending(self.text) if callable(ending) else self.text.endswith(ending)):
            assert time.monotonic() < deadline and self._read(), self.text
        if then:
            self.child.send(then)

    def exit_code(self):
        deadline = time.monotonic() + 120
        while self._read():
            assert time.monotonic() < deadline, self.text
        return self.child.wait()

    def _read(self):
        try:
            with suppress(pexpect.TIMEOUT):
                self.raw += (data := self.child.read_nonblocking(65536, 1))
                self._stream.feed(data)
        except pexpect.EOF:
            return False
        return True
