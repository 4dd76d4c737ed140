"""Joins an agent's own tools with those that its sources, such as MCP servers, have now."""

import hashlib
import logging
import operator
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from handrail.base.errors import SetupError
from handrail.graph.choosing.catalogue import with_search
from handrail.graph.policy import Permission
from handrail.tools.core import AnyTool
from handrail.tools.source import ToolSource

if TYPE_CHECKING:
    from handrail.graph.kit import Kit

_LONGEST_NAME = 64
Listings = Sequence[Sequence[AnyTool]]


class Sources:
    def __init__(
        self,
        own: Mapping[str, AnyTool],
        each: Sequence[ToolSource],
        allow: Sequence[Permission],
        check: Callable[[Permission, Mapping[str, AnyTool]], object],
    ) -> None:
        """`check` raises `SetupError` for a permission that does not fit the tools."""
        self.each = each
        self._own, self._allow, self._check = own, allow, check
        self._latest: tuple[Listings, Kit] | None = None

    @property
    def problems(self) -> list[str]:
        return [source.problem for source in self.each if source.problem]

    def kit(self, base: "Kit") -> "Kit":
        """A new kit only when a source has changed, so that what a kit caches is kept."""
        listings = listings_of(self.each)
        known, kit = self._latest or ((), base)
        if known and all(map(operator.is_, known, listings)):
            return kit
        tools = with_search(joined(self._own, self.each, listings), base.max_tools)
        model = kit.model.offering([tool.definition for tool in tools.values()])
        kit = replace(base, tools=tools, model=model, allow=[one for one in self._allow if self._fits(one, tools)])
        self._latest = listings, kit
        return kit

    def _fits(self, permission: Permission, tools: Mapping[str, AnyTool]) -> bool:
        try:
            self._check(permission, tools)
        except SetupError as error:
            if permission.tool in tools or not self.problems:  # or it may be a tool of the source that is down
                logging.getLogger("handrail").warning("%s That permission is left out.", error)
            return False
        return True


def listings_of(sources: Sequence[ToolSource]) -> Listings:
    for source in sources:
        source.start()
    return [source.tools() for source in sources]


def joined(own: Mapping[str, AnyTool], sources: Sequence[ToolSource], listings: Listings) -> dict[str, AnyTool]:
    """No source keeps a contested name, or it could inherit a permission that was meant for another's tool."""
    tools = dict(own)
    wanted = Counter([*tools, *(_accepted(tool.name) for listing in listings for tool in listing)])
    for source, listing in zip(sources, listings, strict=True):
        for tool in listing:
            if wanted[name := _accepted(tool.name)] > 1:
                name = _accepted(f"{source.name}_{tool.name}")
                while name in tools or name in wanted:
                    name = _marked(name, f"{tool.source} {name}")
            tools[name] = tool if name == tool.name else replace(tool, name=name)
    return tools


def _accepted(name: str) -> str:
    """In the form that every provider takes."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name) or "unnamed"
    return plain if len(plain) <= _LONGEST_NAME else _marked(plain, name)


def _marked(name: str, identity: str) -> str:
    return f"{name[: _LONGEST_NAME - 7]}_{hashlib.sha256(identity.encode(errors='replace')).hexdigest()[:6]}"
