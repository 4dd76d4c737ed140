"""The event loop on which every MCP session lives, so that sessions outlast their callers' loops."""

import asyncio
import atexit
import contextvars
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, TypeVar

from handrail.base.background import wait_for
from handrail.base.forks import Lock

if TYPE_CHECKING:
    from handrail.tools.mcp.link import Link

T = TypeVar("T")
CLOSING_SECONDS = 8.0


class Home:
    """Not the loop of async tools, which a tool's blocking code can take for good."""

    def __init__(self) -> None:
        self.pid = os.getpid()
        self.links: set[Link] = set()
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name="handrail-mcp", daemon=True).start()
        atexit.register(self._close)

    def run(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        """In an empty context: a session must not keep the run that happened to start it."""
        return contextvars.Context().run(asyncio.run_coroutine_threadsafe, work, self._loop)

    def adopt(self, link: "Link") -> None:
        self.links.add(link)
        link.life.add_done_callback(lambda _: self.links.discard(link))

    def _close(self) -> None:
        if self.pid == os.getpid():
            wait_for(self.run(end(self.links)), CLOSING_SECONDS)


async def end(links: "set[Link]") -> None:
    for link in links:
        link.end()
    if links:
        await asyncio.wait([link.life for link in links])


_homes: dict[int, Home] = {}
"""By process. A forked child keeps its parent's, since collecting that would kill the parent's servers."""
_starting = Lock()


def home() -> Home:
    if (pid := os.getpid()) not in _homes:
        with _starting:
            if pid not in _homes:
                _homes[pid] = Home()
    return _homes[pid]
