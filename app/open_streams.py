"""Tracks the streams whose runs are going on, so that a request can wait for one that its caller has left.

A stream's run goes ahead of its reader, and holds the thread's lease until it ends. `break` does not end it at once:
Python closes an async generator only on a later turn of the event loop, and never closes one that is in a variable.
"""

import asyncio
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field

from handrail.base.background import pause
from handrail.base.errors import ThreadBusy
from handrail.base.forks import after_fork


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


@dataclass(eq=False)
class OpenStream:
    is_async: bool
    reader_loop: asyncio.AbstractEventLoop | None = field(default_factory=_running_loop)
    closing: bool = False

    def start[T](self, start_run: Callable[[], T]) -> T:
        """Start the run as this stream's, and note the caller as its reader."""
        context = copy_context()
        context.run(_running_for.set, self)
        run = context.run(start_run)
        _reading.set((*(stream for stream in _reading.get() if stream in _holders.copy().values()), self))
        return run


_running_for: ContextVar[OpenStream | None] = ContextVar("running_for", default=None)
_reading: ContextVar[tuple[OpenStream, ...]] = ContextVar("reading", default=())
"""The streams that this thread or task has started. Tasks that it starts inherit them."""
_holders: dict[Hashable, OpenStream] = {}
after_fork(_holders.clear)


@contextmanager
def holding(key: Hashable) -> Iterator[None]:
    """If the current run is a stream's, note that it holds the thread that `key` stands for."""
    stream = _running_for.get()
    noted = stream is not None and _holders.setdefault(key, stream) is stream
    try:
        yield
    finally:
        if noted:
            _holders.pop(key, None)


def wait_for_stream(key: Hashable, thread: str, seconds: float, hint: str) -> None:
    """Wait until the thread is free of a stream that the caller started or that is closing. Ignore other streams."""
    ours, deadline = _running_for.get(), time.monotonic() + seconds
    blocked_loop = ours.reader_loop if ours and not ours.is_async else _running_loop()
    while (stream := _holders.get(key)) and stream is not ours and time.monotonic() < deadline:
        if stream.is_async and (loop := stream.reader_loop) and (loop is blocked_loop or not loop.is_running()):
            raise ThreadBusy(
                f"Thread {thread} is held by an astream() whose event loop is blocked or stopped. "
                f"Await the stream's aclose() first, or use the async methods on its loop. {hint}".strip()
            )
        if not (stream.closing or stream in _reading.get()):
            return
        pause(0.005)


async def let_streams_close() -> None:
    """After `break`, asyncio takes one turn to schedule a stream's `aclose()`, and another to begin it."""
    if _holders:
        await asyncio.sleep(0)
        await asyncio.sleep(0)
