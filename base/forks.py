"""Separates a forked child from its parent.

A child inherits the parent's sockets, pipes and locked locks, but none of its other threads. Whatever holds one of
those registers here to start afresh in the child, which must neither use nor close what the parent still uses.
"""

import os
import subprocess
import threading
import weakref
from collections.abc import Callable
from typing import Any

_resets: weakref.WeakKeyDictionary[Any, Callable[[Any], object]] = weakref.WeakKeyDictionary()
_inherited: list[object] = []


def after_fork[T](function: Callable[[], T]) -> Callable[[], T]:
    """Call `function` in each forked child, before the child goes on. For the state of a module."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=function)
    return function


def reset_after_fork[T](owner: T, reset: Callable[[T], object]) -> None:
    """Call `reset(owner)` in each forked child, for as long as `owner` lives."""
    _resets[owner] = reset


def keep_inherited(*objects: object) -> None:
    """Keep the parent's objects from the garbage collector, whose finalizers would close them."""
    _inherited.extend(objects)


def disown_after_fork(process: "subprocess.Popen[Any]") -> None:
    """To a forked child, this process will seem to have ended, and its pipes will lead nowhere."""
    reset_after_fork(process, _disown)


def _disown(process: "subprocess.Popen[Any]") -> None:
    process.returncode = 0  # so `kill` and `wait` do nothing
    for pipe in (process.stdin, process.stdout, process.stderr):
        if pipe and not pipe.closed:
            _disconnect(pipe.fileno())
    keep_inherited(process)


def close_after_fork(descriptor: int) -> Callable[[], None]:
    """Have forked children let go of a pipe whose closing is a signal. Returns the function that closes it here."""

    def close() -> None:
        _resets.pop(close, None)
        os.close(descriptor)

    reset_after_fork(close, lambda _: _disconnect(descriptor))
    return close


def _disconnect(descriptor: int) -> None:
    """Point a file descriptor at the null device. It stays open, since inherited objects still refer to it."""
    null = os.open(os.devnull, os.O_RDWR)
    os.dup2(null, descriptor, inheritable=False)
    os.close(null)


class Lock:
    """A lock that is free in a forked child, where the thread that held it does not exist."""

    def __init__(self) -> None:
        self._reset()
        reset_after_fork(self, Lock._reset)

    def _reset(self) -> None:
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *error: object) -> None:
        self._lock.release()


@after_fork
def _reset_all() -> None:
    for owner, reset in list(_resets.items()):
        reset(owner)
