"""Keeps what is typed at the wrong moment off the screen, and out of an answer."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

STILL_SECONDS = 0.5

if sys.platform == "win32":
    import msvcrt

    def in_foreground() -> bool:
        return True

    @contextmanager
    def muted() -> Iterator[None]:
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
    def muted() -> Iterator[None]:
        """Keys are kept for the next reader, and not echoed. Ctrl-C works as ever."""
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
    """Returns once the keys are still. Otherwise the last letter of an "okay" that is being typed would say yes."""
    with muted():
        _drop_keys()
        time.sleep(STILL_SECONDS)
        while _drop_keys():
            time.sleep(STILL_SECONDS)
