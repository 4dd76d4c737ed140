"""Keeps keys that are typed during a run off the screen, and out of the answer to the next question."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

_IDLE_SECONDS = 0.5

if sys.platform == "win32":
    import msvcrt

    def in_foreground() -> bool:
        return True

    @contextmanager
    def echo_off() -> Iterator[None]:
        yield  # a console echoes only while it is read

    def _drop_keys() -> bool:
        typed = msvcrt.kbhit()
        while msvcrt.kbhit():
            msvcrt.getwch()
        return typed

else:
    import select
    import termios

    def in_foreground(descriptor: int = 1) -> bool:
        try:
            return os.tcgetpgrp(descriptor) == os.getpgrp()
        except OSError:
            return False

    @contextmanager
    def echo_off() -> Iterator[None]:
        """Turn off the terminal's echo. Keys stay in the input buffer, and Ctrl-C still works."""
        if not in_foreground(0):  # a job in the background would be stopped for this
            yield
            return
        before, mode = termios.tcgetattr(0), termios.tcgetattr(0)
        mode[3] &= ~(termios.ECHO | termios.ICANON)
        mode[6][termios.VMIN], mode[6][termios.VTIME] = 1, 0
        try:
            termios.tcsetattr(0, termios.TCSANOW, mode)
            yield
        finally:
            if in_foreground(0):
                termios.tcsetattr(0, termios.TCSANOW, before)

    def _drop_keys() -> bool:
        typed = bool(select.select([0], [], [], 0)[0] and os.read(0, 1))
        termios.tcflush(0, termios.TCIFLUSH)
        return typed


def drop_type_ahead() -> None:
    """Discard keys until none has come for a moment. Otherwise the end of a half-typed "okay" would say yes."""
    with echo_off():
        _drop_keys()
        time.sleep(_IDLE_SECONDS)
        while _drop_keys():
            time.sleep(_IDLE_SECONDS)
