"""Separates a forked child from its parent.

A child inherits the parent's sockets, pipes and locked locks, but none of its other threads. Whatever holds one of
those registers here to start afresh in the child, which must neither use nor close what the parent still uses.
"""

import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")
_resets: weakref.WeakKeyDictionary[Any, Callable[[Any], object]] = weakref.WeakKeyDictionary()
_inherited: list[object] = []


def after_fork(function: Callable[[], T]) -> Callable[[], T]:
    """Call `function` in each forked child, before the child goes on. For the state of a module."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=function)
    return function


def reset_after_fork(owner: T, reset: Callable[[T], object]) -> None:
    """Call `reset(owner)` in each forked child, for as long as `owner` lives."""
    _resets[owner] = reset


def keep_inherited(*objects: object) -> None:
    """Keep the parent's objects from the garbage collector, whose finalizers would close them."""
    _inherited.extend(objects)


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
