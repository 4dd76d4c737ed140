"""Turns a run that reports to a callback into an iterator."""

import asyncio
import queue
import sys
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextlib import suppress
from functools import partial

from handrail.base.background import stoppable, to_the_end, wait_for
from handrail.graph.events import Event, Watcher
from handrail.graph.tools import GRACE_SECONDS
from handrail.run import Run


def relay(travel: Callable[[Watcher], Run]) -> Generator[Event, None, Run]:
    """Closing it stops the run, but returns only when a write that has started is on record."""
    events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
    stop = threading.Event()
    run = stoppable(partial(travel, Watcher(events.put, stop)), stop)
    run.add_done_callback(lambda _: events.put(None))
    patience = float("inf")
    try:
        while True:
            with suppress(queue.Empty):
                if (event := events.get(timeout=0.1)) is None:  # short waits let Ctrl-C through on Windows
                    return run.result()
                yield event
    except KeyboardInterrupt:
        patience = GRACE_SECONDS
        raise
    finally:
        stop.set()
        # When the interpreter is shutting down, the run's thread is frozen and would never end.
        if not sys.is_finalizing():
            wait_for(run, patience)


async def arelay(travel: Callable[[Watcher], Awaitable[Run]]) -> AsyncGenerator[Event | Run, None]:
    """The same for async, with the run as the last item."""
    loop = asyncio.get_running_loop()
    events: asyncio.Queue[Event | None] = asyncio.Queue()
    run = asyncio.ensure_future(travel(Watcher(lambda event: loop.call_soon_threadsafe(events.put_nowait, event))))
    run.add_done_callback(lambda _: events.put_nowait(None))
    try:
        while (event := await events.get()) is not None:
            yield event
        yield run.result()
    finally:
        if run.cancel():
            await to_the_end(asyncio.gather(run, return_exceptions=True))
