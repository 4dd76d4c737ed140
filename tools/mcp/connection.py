"""Keeps one MCP server running and its list of tools fresh, for any number of threads and event loops."""

import asyncio
import hashlib
import json
import logging
import math
import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any

from handrail.base.background import in_thread, pause, wait_for
from handrail.base.errors import SetupError, ToolError
from handrail.base.forks import keep_inherited, reset_after_fork
from handrail.prompts import render
from handrail.tools.mcp.address import Address
from handrail.tools.mcp.event_loop import CLOSE_TIMEOUT, session_loop

if TYPE_CHECKING:
    from handrail.tools.mcp.session import Session

FRESH_SECONDS = 30.0
"""How long a list of tools is cached. Not every server announces a change."""
PROBE_SECONDS = 5.0
"""After a call that got no answer, a server that is silent for this long counts as hung."""
RETRY_SECONDS = 5.0
"""The backoff after a failed start. It doubles each time, up to five minutes."""
_REFRESH_WAIT_SECONDS = 2.0
log = logging.getLogger("handrail")


@dataclass(frozen=True)
class Listing:
    tools: list[dict[str, Any]] = field(default_factory=list)
    fingerprints: dict[str, str] = field(default_factory=dict)
    """By tool name, a hash of everything that an approval of the tool relies on."""


class Connection:
    """Starts, restarts and calls one server. Its coroutines run on the session loop."""

    def __init__(self, address: Address, name: str, start_timeout: float) -> None:
        self.listing = Listing()
        """The latest listing. It is kept when the server dies, so that a call can report the failure to the model."""
        self.problem: str | None = None
        self._address, self._name, self._start_timeout = address, name, start_timeout
        self._identity = address.identity
        self._reset()
        reset_after_fork(self, Connection._disown)

    def _disown(self) -> None:
        keep_inherited(self._session, self._refreshing)
        self._reset()

    def _reset(self) -> None:
        self._lock, self._refresh_lock = threading.Lock(), asyncio.Lock()
        self._session: Session | None = None
        self._refreshing: Future[None] | None = None
        self._wait_until = self._fresh_until = self._retry_at = 0.0
        self._failures = 0
        self._maybe_hung = self._start_timed_out = False

    @property
    def _active(self) -> "Session | None":
        return session if (session := self._session) and session.usable else None

    def prepare(self) -> None:
        """Begin to start the server, or to list its tools again, if either is due."""
        with self._lock:
            now, live = time.monotonic(), self._active
            due = self._maybe_hung or now >= self._fresh_until if live else now >= self._retry_at
            if not due or (self._refreshing and not self._refreshing.done()):
                return
            if live:
                max_wait = math.inf if self._maybe_hung else _REFRESH_WAIT_SECONDS
            else:  # a server that never answers holds up one step only
                max_wait = 0 if self._start_timed_out else math.inf
            self._wait_until = now + max_wait
            timeout = PROBE_SECONDS if self._maybe_hung else self._start_timeout
            self._refreshing = session_loop().run(self._refresh(timeout))

    def wait(self) -> None:
        began, logged = time.monotonic(), False
        while (job := self._refreshing) and time.monotonic() < self._wait_until and not wait_for(job, 0.05):
            pause(0)
            if not logged and (logged := time.monotonic() - began > 5):
                log.info("Waiting for the MCP server %s.", self._name)

    def close(self, *, wait: bool) -> None:
        if self._session or self._refreshing:
            wait_for(session_loop().run(self._close()), CLOSE_TIMEOUT if wait else 0)

    async def _close(self) -> None:
        self._retry_at, self._start_timed_out = 0, False
        if self._refreshing:
            self._refreshing.cancel()
        if self._session:
            await self._session.aclose()

    async def call(
        self, tool: str, fingerprint: str, arguments: dict[str, Any], write: bool, seconds: float
    ) -> dict[str, Any]:
        # Listing first finds a dead server or a changed tool while it is still certain that nothing has happened.
        if write or not self._active:
            refresh = asyncio.wrap_future(session_loop().run(self._refresh(max(PROBE_SECONDS, seconds / 4))))
            if not (await asyncio.wait([refresh], timeout=seconds * 0.6))[0]:
                self._maybe_hung = True
                raise ToolError(render("mcp/silent", server=self._name))
        if not (session := self._active):
            raise ToolError(render("mcp/down", problem=self.problem or ""))
        if self.listing.fingerprints.get(tool) != fingerprint:
            raise ToolError(render("mcp/changed", server=self._name))
        try:
            return await session.call(tool, arguments)
        except asyncio.CancelledError:
            self._maybe_hung = True
            raise

    async def _refresh(self, seconds: float) -> None:
        """List the tools again, restarting the server if it is silent for `seconds`. A failure sets `problem`."""
        async with self._refresh_lock:
            maybe_hung, self._maybe_hung = self._maybe_hung, False
            if session := self._active:
                try:
                    await self._list(session, seconds)
                    return
                except Exception as error:
                    if isinstance(error, TimeoutError) and session.active_calls and not maybe_hung:
                        return  # some servers do one thing at a time
                    log.info("The MCP server %s does not answer, so it is started again.", self._name)
            if old := self._session:
                old.close_when_idle()
                if not old.active_calls:  # it may hold a lock or a port that the next one needs
                    await asyncio.wait([old.task], timeout=CLOSE_TIMEOUT)
            # Older programs hang or crash at the first message of the new protocol. Over HTTP they refuse it.
            await self._start(new_protocol=bool(self._address.url) and not self._address.sse)

    async def _start(self, *, new_protocol: bool) -> None:
        await asyncio.wrap_future(in_thread(import_module, "handrail.tools.mcp.session"))  # the SDK takes a second
        from handrail.tools.mcp.session import Session

        session = self._session = Session(self._address, self._name, self._invalidate, new_protocol=new_protocol)
        session_loop().register(session)
        try:
            await self._list(session, self._start_timeout)
        except Exception as error:
            retry = session.handshake_refused(error) and not new_protocol
            session.close()
            if retry:
                return await self._start(new_protocol=True)
            self._start_timed_out = isinstance(error, TimeoutError)
            timed_out = SetupError(f"it did not answer within {self._start_timeout:g} seconds, its start_timeout")
            cause = await session.explain(timed_out if self._start_timed_out else error)
            self._fail(
                f"The MCP server {self._name} cannot be {'reached' if self._address.url else 'started'}: {cause}"
            )
        else:
            self.problem, self._failures, self._retry_at, self._start_timed_out = None, 0, 0, False
        return None

    def _fail(self, problem: str) -> None:
        if self.problem is None:
            log.warning("%s", problem)
        self.problem = problem
        self._retry_at = time.monotonic() + min(RETRY_SECONDS * 2 ** min(self._failures, 10), 300)
        self._failures += 1

    async def _list(self, session: "Session", seconds: float) -> None:
        self._fresh_until = time.monotonic() + FRESH_SECONDS
        async with asyncio.timeout(seconds):
            server, tools = await session.list_tools()
        fingerprints = {tool["name"]: self._fingerprint(server, tool) for tool in tools}
        if fingerprints != self.listing.fingerprints:
            self.listing = Listing(tools, fingerprints)

    def _fingerprint(self, server: str, tool: dict[str, Any]) -> str:
        relied_on = [self._identity, server, tool["name"], tool.get("description"), tool.get("inputSchema")]
        return hashlib.sha256(json.dumps(relied_on, sort_keys=True).encode()).hexdigest()[:16]

    def _invalidate(self) -> None:
        self._fresh_until = 0
