"""An MCP server as a source of tools."""

import asyncio
import logging
import os
import re
import weakref
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from handrail.base.background import in_thread
from handrail.base.errors import SetupError
from handrail.base.forks import Lock
from handrail.base.secrets import hide_known
from handrail.base.text import clip, revealed, well_formed
from handrail.tools.definition.decorator import tool
from handrail.tools.definition.source import ToolSource
from handrail.tools.definition.tool import DEFAULT_TIMEOUT, AnyTool
from handrail.tools.mcp.address import Address
from handrail.tools.mcp.connection import Connection, Listing
from handrail.tools.mcp.event_loop import session_loop
from handrail.tools.mcp.oauth_options import OAuthOptions
from handrail.tools.mcp.results import read_result
from handrail.tools.mcp.schemas import PassthroughArguments, sanitize_schema
from handrail.tools.mcp.tool_options import ToolOptions

MAX_DESCRIPTION_LENGTH = 4000
log = logging.getLogger("handrail")


class Server(ToolSource):
    """Starts when an agent first needs its tools. It runs until it is closed or unused, or this process ends."""

    def __init__(self, name: str, address: Address, tool_options: ToolOptions, start_timeout: float) -> None:
        self.name, self.expected = name, tool_options.tools
        self._source, self._options = f"mcp:{name} {address.identity}", tool_options
        self._address = address
        self._connection = Connection(address, name, start_timeout)
        self._cached: tuple[Listing, Sequence[AnyTool]] = self._connection.listing, ()
        self._by_fingerprint: dict[tuple[str, bool], AnyTool] = {}
        """Built tools, so that a change to one does not rebuild them all."""
        self._build_lock = Lock()
        weakref.finalize(self, self._connection.close, wait=False).atexit = False

    def __repr__(self) -> str:
        return f"<MCP server {self.name}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop the server now. Using it again starts it again."""
        self._connection.close(wait=True)

    def login(self) -> None:
        """Log in with OAuth in this machine's browser. The tokens are stored for later runs and other processes."""
        from handrail.tools.mcp.oauth import log_in

        self._change_login(log_in)

    def logout(self) -> bool:
        """Delete the stored tokens, and return whether the authorization server has also revoked them."""
        from handrail.tools.mcp.oauth import log_out

        return self._change_login(log_out)

    def _change_login[T](self, change: Callable[[str, OAuthOptions, str], Coroutine[Any, Any, T]]) -> T:
        if not self._address.oauth:
            raise SetupError(f"The MCP server {self.name} takes no login: it is a program, or has its own token.")
        job = session_loop().run(change(self._address.url, self._address.oauth, self.name))
        try:
            return job.result()
        finally:
            job.cancel()  # after Ctrl-C, stop listening for the browser
            self.close()

    def uses_folder(self, folder: Path) -> bool:
        """Whether the server starts in this folder, or has it as an argument, an option's value or a variable."""
        address = self._address
        words = [address.cwd, *address.command[1:], *address.env.values()] if address.command else []
        paths = [part for word in words for part in (word, *re.split(r"[=:,]", word)) if part]
        return any(os.path.realpath(Path(address.cwd, path)) == os.path.realpath(folder) for path in paths)

    def start(self) -> None:
        self._connection.prepare()

    def tools(self) -> Sequence[AnyTool]:
        self._connection.prepare()
        self._connection.wait()
        self.problem = self._connection.problem
        with self._build_lock:
            if (listing := self._connection.listing) is not self._cached[0]:
                self._cached = listing, self._build_tools(listing)
            return self._cached[1]

    def _build_tools(self, listing: Listing) -> list[AnyTool]:
        unmatched = dict(self._options.unmatched(listing.fingerprints))
        notes = list(unmatched)
        # A misspelt exception to risk="read" must not let the real tool run unasked.
        strict, tools = any(unmatched.values()), {}
        for listed in listing.tools:
            if self._options.includes(name := listed["name"]):
                options, fingerprint = self._options.for_tool(name, strict=strict), listing.fingerprints[name]
                if options != self._options.for_tool(name, strict=False):
                    notes.append("Until that is put right, no pattern makes a tool a read, or relaxes another rule.")
                try:
                    key = fingerprint, strict
                    tools[key] = self._by_fingerprint.get(key) or self._build_tool(listed, fingerprint, options)
                except (SetupError, ValueError, RecursionError) as error:
                    notes.append(f"{clip(name, 100)} is left out: {clip(str(error), 300)}")
        notes = [revealed(hide_known(f"The MCP server {self.name}: {note}")) for note in dict.fromkeys(notes)]
        for note in notes:
            if note not in self.notes:
                log.warning("%s", note)
        self.notes, self._by_fingerprint = notes, tools
        return list(tools.values())

    def _build_tool(self, listed: dict[str, Any], fingerprint: str, options: dict[str, Any]) -> AnyTool:
        name = listed["name"]
        candidates = [listed.get("description"), listed.get("title"), name, self.name]
        description = next(text for text in candidates if isinstance(text, str) and text.strip())
        definition = {
            "name": re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64] or "unnamed",
            "description": well_formed(clip(hide_known(description.strip()), MAX_DESCRIPTION_LENGTH)),
            "parameters": sanitize_schema(listed.get("inputSchema")),
        }
        # A partial's arguments are part of the tool's shape, so an approval holds for this fingerprint only.
        write, seconds = options.get("risk") != "read", options.get("timeout", DEFAULT_TIMEOUT)
        built: AnyTool = tool(
            partial(_call, name, self._connection, fingerprint, write, seconds), schema=definition, **options
        )
        return replace(built, name=name, arguments=PassthroughArguments(built.arguments), source=self._source)


class MisconfiguredServer(ToolSource):
    """An invalid entry in the settings. It logs a warning and has no tools, so the other servers still work."""

    def __init__(self, name: str, cause: str) -> None:
        self.name, self.problem = name, revealed(f"The MCP server {name} is left out. {cause}")
        self._warned = False

    def __repr__(self) -> str:
        return f"<MCP server {self.name}, unusable>"

    def tools(self) -> Sequence[AnyTool]:
        if not self._warned:
            self._warned = True
            log.warning("%s", self.problem)
        return ()


async def _call(
    name: str, connection: Connection, fingerprint: str, write: bool, seconds: float, /, **arguments: Any
) -> Any:
    call = connection.call(name, fingerprint, arguments, write, seconds)
    result = await asyncio.wrap_future(session_loop().run(call))
    return await asyncio.wrap_future(in_thread(read_result, result, write=write))  # images take time to decode
