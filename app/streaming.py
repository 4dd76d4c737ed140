"""Turns a run that reports to a callback into an iterator."""

import asyncio
import os
import queue
import sys
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextlib import suppress
from functools import partial

from handrail.base.background import await_shielded, in_thread, stoppable, wait_for
from handrail.gate.batch import GRACE_SECONDS
from handrail.graph.events import Event, Watcher
from handrail.open_streams import OpenStream
from handrail.run import Run


def stream_events(run_until_pause: Callable[[Watcher], Run]) -> Generator[Event, None, Run]:
    """Yield a run's events and return the run. Closing stops it, after any started write has been recorded."""
    events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
    stop = threading.Event()
    stream, pid = OpenStream(is_async=False), os.getpid()
    run = stream.start(lambda: stoppable(partial(in_thread, run_until_pause, Watcher(events.put, stop)), stop))
    run.add_done_callback(lambda _: events.put(None))
    timeout = float("inf")
    try:
        while True:
            with suppress(queue.Empty):
                if (event := events.get(timeout=0.1)) is None:  # short waits let Ctrl-C through on Windows
                    return run.result()
                yield event
    except KeyboardInterrupt:
        timeout = GRACE_SECONDS
        raise
    finally:
        stream.closing = True
        # The run's thread would never end in a forked child, which lacks it, or at shutdown, when it is frozen.
        if pid == os.getpid() and not sys.is_finalizing():
            stop.set()
            wait_for(run, timeout)


async def astream_events(run_until_pause: Callable[[Watcher], Awaitable[Run]]) -> AsyncGenerator[Event | Run]:
    """The async form of `stream_events`. It yields the run as its last item."""
    loop = asyncio.get_running_loop()
    events: asyncio.Queue[Event | None] = asyncio.Queue()
    watcher = Watcher(lambda event: loop.call_soon_threadsafe(events.put_nowait, event))
    stream = OpenStream(is_async=True)
    run = stream.start(lambda: asyncio.ensure_future(run_until_pause(watcher)))
    run.add_done_callback(lambda _: events.put_nowait(None))
    try:
        while (event := await events.get()) is not None:
            yield event
        yield run.result()
    finally:
        stream.closing = True
        if run.cancel():
            await await_shielded(asyncio.gather(run, return_exceptions=True))
