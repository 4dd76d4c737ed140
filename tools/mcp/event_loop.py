"""The event loop on which every MCP session lives, so that sessions outlast their callers' loops."""

import asyncio
import atexit
import contextvars
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from handrail.base.background import wait_for
from handrail.base.forks import Lock

if TYPE_CHECKING:
    from handrail.tools.mcp.session import Session

CLOSE_TIMEOUT = 8.0


class SessionLoop:
    """A loop in its own thread. It is not shared with async tools, whose blocking code could stall it for good."""

    def __init__(self) -> None:
        self.pid = os.getpid()
        self.sessions: set[Session] = set()
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name="handrail-mcp", daemon=True).start()
        atexit.register(self._close)

    def run[T](self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        """Schedule a coroutine in an empty context, so that a session holds no reference to the run that started it."""
        return contextvars.Context().run(asyncio.run_coroutine_threadsafe, coroutine, self._loop)

    def register(self, session: "Session") -> None:
        self.sessions.add(session)
        session.task.add_done_callback(lambda _: self.sessions.discard(session))

    def _close(self) -> None:
        if self.pid == os.getpid():
            wait_for(self.run(self._close_sessions()), CLOSE_TIMEOUT)

    async def _close_sessions(self) -> None:
        await asyncio.gather(*(session.aclose() for session in self.sessions), return_exceptions=True)


_loops: dict[int, SessionLoop] = {}
"""By process. A forked child keeps its parent's, since collecting that would kill the parent's servers."""
_starting = Lock()


def session_loop() -> SessionLoop:
    if (pid := os.getpid()) not in _loops:
        with _starting:
            if pid not in _loops:
                _loops[pid] = SessionLoop()
    return _loops[pid]
