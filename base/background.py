"""Crosses between sync and async code, and waits in ways that can be stopped."""

import asyncio
import contextvars
import math
import sys
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from typing import Any

from handrail.base.forks import Lock, after_fork, keep_inherited
from handrail.base.http_pools import separate_pools
from handrail.base.threads import OWN_WORK, TICK_SECONDS, waiting
from handrail.base.threads import in_thread as in_thread

_caller_gone: contextvars.ContextVar[threading.Event | None] = contextvars.ContextVar("caller_gone", default=None)


class Stopped(BaseException):
    """The caller has gone: its stream was closed, or its task cancelled."""


class Exited(Exception):
    """Stands in for `SystemExit` or `KeyboardInterrupt`, either of which would stop an event loop."""


async def off_loop[T](work: Callable[[], T], on_cancel: Callable[[], None] = lambda: None) -> T:
    """Run blocking work on a pool's thread. If the caller is cancelled, the work ends first: none is half done."""
    return await await_job(partial(OWN_WORK.submit, work), on_cancel)


async def await_job[T](start: Callable[[], Future[T]], on_cancel: Callable[[], None]) -> T:
    """As `off_loop`, for work that `start` begins."""
    gone = threading.Event()

    def cancelled() -> None:
        gone.set()
        on_cancel()

    return await await_shielded(stoppable(start, gone), cancelled)


def stoppable[T](start: Callable[[], Future[T]], stop: threading.Event) -> Future[T]:
    """Begin work with `start`. Once `stop` is set, the work's next `pause` ends it."""
    token = _caller_gone.set(stop)
    try:
        return start()
    finally:
        _caller_gone.reset(token)


def pause(seconds: float) -> None:
    """Sleep at a point where the work may safely end. Raises `Stopped` if its caller has gone."""
    wait_for(Future(), seconds, _caller_gone.get())


async def await_shielded[T](future: Future[T] | asyncio.Future[T], on_cancel: Callable[[], None] = lambda: None) -> T:
    """Wait for a future through any cancellation, which is raised afterwards."""
    loop, done, cancelled = asyncio.get_running_loop(), asyncio.Event(), None
    future.add_done_callback(lambda _: loop.is_closed() or loop.call_soon_threadsafe(done.set))
    while not done.is_set():
        try:
            with _anyio_shield() if cancelled else nullcontext():
                await done.wait()
        except asyncio.CancelledError as error:
            cancelled = error
            on_cancel()
    if cancelled:
        _ = future.cancelled() or future.exception()  # seen, so that asyncio does not log it
        raise cancelled
    return future.result()


def _anyio_shield() -> AbstractContextManager[object]:
    """Shield from AnyIO (and so FastAPI), which cancels again at every turn of the loop and would spin a core."""
    return anyio.CancelScope(shield=True) if (anyio := sys.modules.get("anyio")) else nullcontext()


def wait_for(future: Future[Any], seconds: float, stop: threading.Event | None = None) -> bool:
    """Wait for a future, and return whether it ended in time. Raises `Stopped` once `stop` is set."""
    deadline = time.monotonic() + seconds
    while not future.done():
        if stop and stop.is_set():
            raise Stopped
        if (left := deadline - time.monotonic()) <= 0:
            return False
        with waiting(), suppress(TimeoutError, CancelledError):
            future.exception(min(left, TICK_SECONDS))  # short waits, since Windows delivers Ctrl-C only between them
    return True


def block_on[T](awaitable: Awaitable[T], loop: asyncio.AbstractEventLoop | None = None) -> T:
    """Await from sync code, even where this thread's own event loop is running. `loop` is as in `on_loop`."""
    wait_for(future := on_loop(lambda: awaitable, loop), math.inf)
    return future.result()


def abandon(future: Future[Any]) -> None:
    """Give up on work that overran. Async work is cancelled; a thread can only be left behind."""
    global _shared
    if future.cancel() and (loop := _shared):
        alive = threading.Event()
        loop.call_soon_threadsafe(alive.set)
        if not alive.wait(0.2):  # blocking code has taken the loop, and would starve every later tool
            _shared = None


def on_loop[T](function: Callable[[], Awaitable[T]], loop: asyncio.AbstractEventLoop | None) -> Future[T]:
    """Start an async function on `loop`, or without one on the loop that sync callers share."""

    async def work() -> T:
        try:
            return await function()
        except (SystemExit, KeyboardInterrupt) as error:
            raise Exited(repr(error)) from error

    return asyncio.run_coroutine_threadsafe(work(), loop or _shared_loop())


class _DaemonExecutor(ThreadPoolExecutor):
    def submit[**P, T](self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        return in_thread(fn, *args, **kwargs)


_shared: asyncio.AbstractEventLoop | None = None
_starting = Lock()


def _shared_loop() -> asyncio.AbstractEventLoop:
    """Return the loop that all sync callers share. Async tools keep connections that belong to one loop."""
    global _shared
    with _starting:
        if _shared is None:
            _shared = asyncio.new_event_loop()
            _shared.set_default_executor(_DaemonExecutor())
            threading.Thread(target=_shared.run_forever, daemon=True).start()
        return _shared


@after_fork
def _forget_loop() -> None:
    """Forget the parent's shared loop, whose thread does not exist in a forked child."""
    global _shared
    keep_inherited(_shared)
    _shared = None


after_fork(separate_pools)  # here, since whatever sends a request imports this module
