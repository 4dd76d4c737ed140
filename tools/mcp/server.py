"""An MCP server as a source of tools."""

import asyncio
import logging
import os
import re
import weakref
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from handrail.base.background import in_thread
from handrail.base.errors import SetupError
from handrail.base.forks import Lock
from handrail.base.secrets import hide_known
from handrail.base.text import clip, revealed, well_formed
from handrail.tools.definition.decorator import DEFAULT_TIMEOUT, tool
from handrail.tools.definition.source import ToolSource
from handrail.tools.definition.tool import AnyTool
from handrail.tools.mcp.address import Address
from handrail.tools.mcp.connection import Connection, Listing
from handrail.tools.mcp.results import read_result
from handrail.tools.mcp.rules import Rules
from handrail.tools.mcp.schemas import AsGiven, mended

LONGEST_DESCRIPTION = 4000
log = logging.getLogger("handrail")


class Server(ToolSource):
    """Starts when an agent first needs its tools. It runs until it is closed or unused, or this process ends."""

    def __init__(self, name: str, address: Address, rules: Rules, start_timeout: float) -> None:
        self.name, self.expected = name, rules.tools
        self._source, self._rules = f"mcp:{name} {address.identity}", rules
        self._address = address
        self._connection = Connection(address, name, start_timeout)
        self._made: tuple[Listing, Sequence[AnyTool]] = self._connection.listing, ()
        self._known: dict[tuple[str, bool], AnyTool] = {}
        """By fingerprint, so that a change to one tool does not make all of them anew."""
        self._making = Lock()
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

    def is_given(self, folder: Path) -> bool:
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
        with self._making:
            if (listing := self._connection.listing) is not self._made[0]:
                self._made = listing, self._make(listing)
            return self._made[1]

    def _make(self, listing: Listing) -> list[AnyTool]:
        unmatched = dict(self._rules.unmatched(listing.prints))
        notes = list(unmatched)
        # A misspelt exception to risk="read" must not let the real tool run unasked.
        wary, tools = any(unmatched.values()), {}
        for listed in listing.tools:
            if self._rules.takes(name := listed["name"]):
                if (options := self._rules.options(name, wary=wary)) != self._rules.options(name, wary=False):
                    notes.append("Until that is put right, no pattern makes a tool a read, or relaxes another rule.")
                try:
                    key = listing.prints[name], wary
                    tools[key] = self._known.get(key) or self._tool(listed, listing.prints[name], options)
                except (SetupError, ValueError, RecursionError) as error:
                    notes.append(f"{clip(name, 100)} is left out: {clip(str(error), 300)}")
        notes = [revealed(hide_known(f"The MCP server {self.name}: {note}")) for note in dict.fromkeys(notes)]
        for note in notes:
            if note not in self.notes:
                log.warning("%s", note)
        self.notes, self._known = notes, tools
        return list(tools.values())

    def _tool(self, listed: dict[str, Any], fingerprint: str, options: dict[str, Any]) -> AnyTool:
        name = listed["name"]
        said = [listed.get("description"), listed.get("title"), name, self.name]
        description = next(text for text in said if isinstance(text, str) and text.strip())
        definition = {
            "name": re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64] or "unnamed",
            "description": well_formed(clip(hide_known(description.strip()), LONGEST_DESCRIPTION)),
            "parameters": mended(listed.get("inputSchema")),
        }
        # What a partial fixes is part of a tool's shape, so a yes holds for this fingerprint alone.
        write, seconds = options.get("risk") != "read", options.get("timeout", DEFAULT_TIMEOUT)
        made: AnyTool = tool(
            partial(_call, name, self._connection, fingerprint, write, seconds), schema=definition, **options
        )
        return replace(made, name=name, arguments=AsGiven(made.arguments), source=self._source)


class Unusable(ToolSource):
    """An entry of the settings that cannot work. It is reported, and the other servers are used."""

    def __init__(self, name: str, cause: str) -> None:
        self.name, self.problem = name, revealed(f"The MCP server {name} is left out. {cause}")
        self._told = False

    def __repr__(self) -> str:
        return f"<MCP server {self.name}, unusable>"

    def tools(self) -> Sequence[AnyTool]:
        if not self._told:
            self._told = True
            log.warning("%s", self.problem)
        return ()


async def _call(
    name: str, connection: Connection, fingerprint: str, write: bool, seconds: float, /, **arguments: Any
) -> Any:
    result = await connection.call(name, fingerprint, arguments, write, seconds)
    return await asyncio.wrap_future(in_thread(read_result, result, write=write))  # images take time to decode
