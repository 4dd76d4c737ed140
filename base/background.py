"""Runs work on daemon threads, so that work which hangs never holds up the process's exit."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


class Exited(Exception):
    """Stands in for `SystemExit` or `KeyboardInterrupt`, either of which would stop an event loop."""


def in_thread(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(function(*args, **kwargs))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    return future


def start(function: Callable[[], Any], loop: asyncio.AbstractEventLoop | None) -> Future[Any]:
    """Start a sync or async function. An async one runs on `loop`, or on a loop shared by sync callers."""
    if inspect.iscoroutinefunction(function):
        return _on_loop(function, loop)

    def work() -> Any:
        # A lambda or a sync decorator can hide an async function.
        result = function()
        return _on_loop(lambda: result, loop).result() if inspect.isawaitable(result) else result

    return in_thread(work)


def abandon(future: Future[Any]) -> None:
    """Give up on work that overran. Async work is cancelled; a thread can only be left behind."""
    global _shared
    if future.cancel() and (loop := _shared):
        alive = threading.Event()
        loop.call_soon_threadsafe(alive.set)
        if not alive.wait(0.2):  # blocking code has taken the loop, and would starve every later tool
            _shared = None


def _on_loop(function: Callable[[], Awaitable[T]], loop: asyncio.AbstractEventLoop | None) -> Future[T]:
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
_starting = threading.Lock()


def _shared_loop() -> asyncio.AbstractEventLoop:
    """One loop for all sync callers, because async tools keep connections that belong to a loop."""
    global _shared
    with _starting:
        if _shared is None:
            _shared = asyncio.new_event_loop()
            _shared.set_default_executor(_DaemonExecutor())
            threading.Thread(target=_shared.run_forever, daemon=True).start()
        return _shared
