"""Blocking code that waits without holding a thread, written once for sync and async callers.

Such code is a generator that yields a `Wait` where it would block: `ended = yield Wait(future, 30)`. A sync caller has
`run_steps` do those waits on its own thread. An async caller uses `start_steps`, so that a thousand runs can wait for
their tools on a few threads. Each step may then be on another thread, so no lock or transaction can span a `yield`.
"""

import math
import threading
import time
from collections.abc import Callable, Generator
from concurrent.futures import Future
from contextlib import closing, suppress
from contextvars import Context, copy_context
from functools import partial
from typing import Any, NamedTuple

from handrail.base.background import wait_for
from handrail.base.threads import OWN_WORK, TICKER, in_thread, running_future


class Wait(NamedTuple):
    """The arguments of `wait_for`. Yielding it returns or raises what that would."""

    future: Future[Any]
    seconds: float = math.inf
    stop: threading.Event | None = None


type Steps[T] = Generator[Wait, bool, T]


def run_steps[T](steps: Steps[T]) -> T:
    """Run the steps to their end on this thread."""
    wait = None
    with closing(steps):
        try:
            while True:
                wait = _advance(steps, wait)
        except StopIteration as end:
            result: T = end.value
            return result


def steps_in_thread[T](steps: Steps[T]) -> Future[T]:
    """Run the steps on a thread of their own."""
    return in_thread(run_steps, steps)


def start_steps[T](steps: Steps[T]) -> Future[T]:
    """Run the steps on the pool. They need no event loop, so a write is recorded even if its caller's has stopped."""
    OWN_WORK.submit(_step, steps, None, copy_context(), result := running_future())
    return result


def _advance(steps: Steps[Any], wait: Wait | None) -> Wait:
    """Do the wait, and run the step after it."""
    if wait is None:
        return next(steps)
    try:
        ended = wait_for(*wait)
    except BaseException as error:
        return steps.throw(error)
    return steps.send(ended)


def _step[T](steps: Steps[T], over: Wait | None, context: Context, result: Future[T]) -> None:
    try:
        wait = context.run(_advance, steps, over)
    except StopIteration as end:
        result.set_result(end.value)
    except BaseException as error:
        result.set_exception(error)
    else:
        _Alarm(wait, partial(OWN_WORK.submit, _step, steps, wait._replace(seconds=0), context, result))


class _Alarm:
    """Calls a function once, when a wait is over."""

    def __init__(self, wait: Wait, then: Callable[[], object]) -> None:
        self._stop, self._deadline, self._then = wait.stop, time.monotonic() + wait.seconds, [then]
        TICKER.add(self._check)
        wait.future.add_done_callback(self._ring)

    def _check(self) -> None:
        if time.monotonic() >= self._deadline or (self._stop and self._stop.is_set()):
            self._ring()

    def _ring(self, _: object = None) -> None:
        TICKER.discard(self._check)
        with suppress(IndexError):  # the ticker and the future may both ring, and only one gets it
            self._then.pop()()
