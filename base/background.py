"""Runs work on daemon threads, so that work which hangs never holds up the process's exit."""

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
from queue import Empty, SimpleQueue
from typing import Any, ParamSpec, TypeVar

from handrail.base.forks import Lock, after_fork, keep_inherited
from handrail.base.http_pools import separate_pools

P = ParamSpec("P")
T = TypeVar("T")
IDLE_SECONDS = 2.0
"""How long a thread waits for more work."""
_Queue = SimpleQueue[tuple[Callable[[], Any], Future[Any]]]
_idle: list[_Queue] = []
_caller_gone: contextvars.ContextVar[threading.Event | None] = contextvars.ContextVar("caller_gone", default=None)


class Stopped(BaseException):
    """The caller has gone: its stream was closed, or its task cancelled."""


class Exited(Exception):
    """Stands in for `SystemExit` or `KeyboardInterrupt`, either of which would stop an event loop."""


def in_thread(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
    """Run a function at once, on an idle thread or a new one, so that work which hangs blocks no other work."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()
    try:
        queue = _idle.pop()
    except IndexError:
        threading.Thread(target=_worker, args=(queue := SimpleQueue(),), daemon=True).start()
    queue.put((partial(contextvars.copy_context().run, function, *args, **kwargs), future))
    return future


def _worker(queue: _Queue) -> None:
    while True:
        try:
            _work(*queue.get(timeout=IDLE_SECONDS), queue)
        except Empty:
            with suppress(ValueError):  # it has just been taken, and its work is on the way
                return _idle.remove(queue)


def _work(work: Callable[[], T], future: Future[T], queue: _Queue) -> None:
    """Run one job. The thread is marked idle before the caller wakes, so that the caller's next job reuses it."""
    try:
        result = work()
    except BaseException as error:
        _idle.append(queue)
        future.set_exception(error)
    else:
        _idle.append(queue)
        future.set_result(result)


async def off_loop(work: Callable[[], T], on_cancel: Callable[[], None] = lambda: None) -> T:
    """Run blocking work on a thread. If the caller is cancelled, the work ends first: none is half done."""
    gone = threading.Event()

    def cancelled() -> None:
        gone.set()
        on_cancel()

    return await await_shielded(asyncio.wrap_future(stoppable(work, gone)), cancelled)


def stoppable(work: Callable[[], T], stop: threading.Event) -> Future[T]:
    """Start work on a thread. Once `stop` is set, its next `pause` ends it."""
    context = contextvars.copy_context()
    context.run(_caller_gone.set, stop)
    return context.run(in_thread, work)


def pause(seconds: float) -> None:
    """Sleep at a point where the work may safely end. Raises `Stopped` if its caller has gone."""
    wait_for(Future(), seconds, _caller_gone.get())


async def await_shielded(future: asyncio.Future[T], on_cancel: Callable[[], None] = lambda: None) -> T:
    """Wait for a future through any cancellation, which is raised afterwards."""
    cancelled = None
    while not future.done():
        try:
            with _anyio_shield() if cancelled else nullcontext():
                await asyncio.wait([future])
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
        with suppress(TimeoutError, CancelledError):
            future.exception(min(left, 0.05))  # short waits, since Windows delivers Ctrl-C only between them
    return True


def block_on(awaitable: Awaitable[T], loop: asyncio.AbstractEventLoop | None = None) -> T:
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


def on_loop(function: Callable[[], Awaitable[T]], loop: asyncio.AbstractEventLoop | None) -> Future[T]:
    """Start an async function on `loop`, or without one on the loop that sync callers share."""

    async def work() -> T:
        try:
            return await function()
        except (SystemExit, KeyboardInterrupt) as error:
            raise Exited(repr(error)) from error

    return asyncio.run_coroutine_threadsafe(work(), loop or _shared_loop())


class _DaemonExecutor(ThreadPoolExecutor):
    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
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
def _forget_threads() -> None:
    """Forget the parent's threads, which do not exist in a forked child."""
    global _shared
    keep_inherited(_shared)
    _shared = None
    _idle.clear()


after_fork(separate_pools)  # here, since whatever sends a request imports this module
