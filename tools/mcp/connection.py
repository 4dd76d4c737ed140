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
from handrail.tools.mcp.home import CLOSING_SECONDS, end, home

if TYPE_CHECKING:
    from handrail.tools.mcp.link import Link

FRESH_SECONDS = 30.0
"""How long a list holds. Not every server announces a change."""
PROBE_SECONDS = 5.0
"""After a call that got no answer, a server that is silent for this long counts as hung."""
RETRY_SECONDS = 5.0
"""The pause after a failed start. It doubles with each one, to five minutes."""
_STEP_WAITS_SECONDS = 2.0
log = logging.getLogger("handrail")


@dataclass(frozen=True)
class Listing:
    tools: list[dict[str, Any]] = field(default_factory=list)
    prints: dict[str, str] = field(default_factory=dict)
    """For each tool, a fingerprint of all that a yes to it relies on."""


class Connection:
    """Its coroutines run on the home loop, `call` excepted."""

    def __init__(self, address: Address, name: str, start_timeout: float) -> None:
        self.listing = Listing()
        """The last that was seen. A server that has died keeps its tools, so that a call tells the model."""
        self.problem: str | None = None
        self._address, self._name, self._start_timeout = address, name, start_timeout
        self._identity = address.identity
        self._reset()
        reset_after_fork(self, Connection._disown)

    def _disown(self) -> None:
        keep_inherited(self._link, self._job)
        self._reset()

    def _reset(self) -> None:
        self._lock, self._turn = threading.Lock(), asyncio.Lock()
        self._link: Link | None = None
        self._job: Future[None] | None = None
        self._wait_until = self._fresh_until = self._retry_at = 0.0
        self._failures = 0
        self._suspect = self._was_silent = False

    @property
    def _live(self) -> "Link | None":
        return link if (link := self._link) and link.usable else None

    def prepare(self) -> None:
        """Begin to start the server, or to list its tools again, if either is due."""
        with self._lock:
            now, live = time.monotonic(), self._live
            due = self._suspect or now >= self._fresh_until if live else now >= self._retry_at
            if not due or (self._job and not self._job.done()):
                return
            if live:
                patience = math.inf if self._suspect else _STEP_WAITS_SECONDS
            else:  # a server that never answers holds up one step only
                patience = 0 if self._was_silent else math.inf
            self._wait_until = now + patience
            self._job = home().run(self._renew(PROBE_SECONDS if self._suspect else self._start_timeout))

    def wait(self) -> None:
        began, told = time.monotonic(), False
        while (job := self._job) and time.monotonic() < self._wait_until and not wait_for(job, 0.05):
            pause(0)
            if not told and (told := time.monotonic() - began > 5):
                log.info("Waiting for the MCP server %s.", self._name)

    def close(self, *, wait: bool) -> None:
        if self._link or self._job:
            wait_for(home().run(self._close()), CLOSING_SECONDS if wait else 0)

    async def _close(self) -> None:
        self._retry_at, self._was_silent = 0, False
        if self._job:
            self._job.cancel()
        await end({self._link} if self._link else set())

    async def call(
        self, tool: str, fingerprint: str, arguments: dict[str, Any], write: bool, seconds: float
    ) -> dict[str, Any]:
        return await asyncio.wrap_future(home().run(self._call(tool, fingerprint, arguments, write, seconds)))

    async def _call(
        self, tool: str, fingerprint: str, arguments: dict[str, Any], write: bool, seconds: float
    ) -> dict[str, Any]:
        # Listing first finds a dead server or a changed tool while it is still certain that nothing has happened.
        if write or not self._live:
            renewal = asyncio.wrap_future(home().run(self._renew(max(PROBE_SECONDS, seconds / 4))))
            if not (await asyncio.wait([renewal], timeout=seconds * 0.6))[0]:
                self._suspect = True
                raise ToolError(render("mcp/silent", server=self._name))
        if not (link := self._live):
            raise ToolError(render("mcp/down", problem=self.problem or ""))
        if self.listing.prints.get(tool) != fingerprint:
            raise ToolError(render("mcp/changed", server=self._name))
        try:
            return await link.call(tool, arguments)
        except asyncio.CancelledError:
            self._suspect = True
            raise

    async def _renew(self, seconds: float) -> None:
        """Leaves a server that has just listed its tools, or a `problem`. A running one has `seconds` to answer."""
        async with self._turn:
            suspect, self._suspect = self._suspect, False
            if link := self._live:
                try:
                    return await self._list(link, seconds)
                except Exception as error:
                    if isinstance(error, TimeoutError) and link.calls and not suspect:
                        return None  # some servers do one thing at a time
                    log.info("The MCP server %s does not answer, so it is started again.", self._name)
            if old := self._link:
                old.retire()
                if not old.calls:  # it may hold a lock or a port that the next one needs
                    await asyncio.wait([old.life], timeout=CLOSING_SECONDS)
            # Older programs hang or crash at the first message of the new protocol. Over HTTP they refuse it.
            return await self._start(modern=bool(self._address.url) and not self._address.sse)

    async def _start(self, *, modern: bool) -> None:
        await asyncio.wrap_future(in_thread(import_module, "handrail.tools.mcp.link"))  # the SDK takes a second
        from handrail.tools.mcp.link import Link

        link = self._link = Link(self._address, self._name, self._outdate, modern=modern)
        home().adopt(link)
        try:
            await self._list(link, self._start_timeout)
        except Exception as error:
            again = link.refused(error) and not modern
            link.end()
            if again:
                return await self._start(modern=True)
            self._was_silent = isinstance(error, TimeoutError)
            silence = SetupError(f"it did not answer within {self._start_timeout:g} seconds, its start_timeout")
            cause = await link.explain(silence if self._was_silent else error)
            self._fail(
                f"The MCP server {self._name} cannot be {'reached' if self._address.url else 'started'}: {cause}"
            )
        else:
            self.problem, self._failures, self._retry_at, self._was_silent = None, 0, 0, False
        return None

    def _fail(self, problem: str) -> None:
        if self.problem is None:
            log.warning("%s", problem)
        self.problem = problem
        self._retry_at = time.monotonic() + min(RETRY_SECONDS * 2 ** min(self._failures, 10), 300)
        self._failures += 1

    async def _list(self, link: "Link", seconds: float) -> None:
        self._fresh_until = time.monotonic() + FRESH_SECONDS
        async with asyncio.timeout(seconds):
            server, tools = await link.listing()
        prints = {tool["name"]: self._print(server, tool) for tool in tools}
        if prints != self.listing.prints:
            self.listing = Listing(tools, prints)

    def _print(self, server: str, tool: dict[str, Any]) -> str:
        relied_on = [self._identity, server, tool["name"], tool.get("description"), tool.get("inputSchema")]
        return hashlib.sha256(json.dumps(relied_on, sort_keys=True).encode()).hexdigest()[:16]

    def _outdate(self) -> None:
        self._fresh_until = 0
