"""Lets the runs that are under way go before new ones, when an event loop has more work than it can do.

Were a thousand runs to start at once, all would take each step together and end last, and Python's garbage collector
would walk through all their objects again and again. No run waits here for another's model, tool or person.
"""

import asyncio
from weakref import WeakValueDictionary

from handrail.base.threads import OWN_WORK

_queues: WeakValueDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakValueDictionary()


async def admitted() -> None:
    """Return once the runs that came earlier have begun, and the work that is now queued has had its turn."""
    async with _queues.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
        await asyncio.wrap_future(OWN_WORK.submit(lambda: None))
