"""Joins an agent's own tools with those that its sources, such as MCP servers, have now."""

import hashlib
import logging
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING

from handrail.base.errors import SetupError
from handrail.gate.policy.permissions import Permission
from handrail.graph.request.tool_selection.catalogue import with_search
from handrail.tools.definition.source import ToolSource
from handrail.tools.definition.tool import AnyTool

if TYPE_CHECKING:
    from handrail.graph.config import Kit

_LONGEST_NAME = 64
Listings = Sequence[Sequence[AnyTool]]
Origins = dict[str, tuple[ToolSource, AnyTool]]
"""For each name that the model sees, the source and the tool as it was listed."""
log = logging.getLogger("handrail")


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
        self._naming = _Naming(own)
        self._latest: tuple[Listings, list[ToolSource], Kit] | None = None

    @property
    def problems(self) -> list[str]:
        return [source.problem for source in self.each if source.problem]

    def kit(self, base: "Kit") -> "Kit":
        """A new kit only when a source has changed, so that what a kit caches is kept."""
        listings = listings_of(self.each)
        unheard = [source for source, tools in zip(self.each, listings, strict=True) if source.problem and not tools]
        known, unheard_before, kit = self._latest or ((), [], base)
        if known and all(map(operator.is_, known, listings)) and unheard == unheard_before:
            return kit
        origins = self._naming.origins(self.each, listings)
        tools = _with_own(self._own, origins)
        allow = [one for given in self._allow if (one := self._permission(given, tools, origins, unheard))]
        tools = with_search(tools, base.max_tools)
        model = kit.model.offering([tool.definition for tool in tools.values()])
        kit = replace(base, tools=tools, model=model, allow=allow)
        self._latest = listings, unheard, kit
        return kit

    def _permission(
        self, given: Permission, tools: Mapping[str, AnyTool], origins: Origins, unheard: Sequence[ToolSource]
    ) -> Permission | None:
        """Under the name that its tool has now. `unheard` are the sources whose tools nobody knows."""
        if given.tool in self._own:
            return given
        meant = [name for name, origin in origins.items() if given.tool in (name, _qualified(*origin))]
        if not meant and (unheard or any(given.tool in source.expected for source in self.each)):
            return None
        permission = copy(given)
        permission.tool = meant[0] if meant else given.tool
        try:
            if len(meant) > 1:
                raise SetupError(f"allow names {given.tool!r}, which fits several tools: {', '.join(meant)}.")
            self._check(permission, tools)
        except SetupError as error:
            if not self._latest:
                raise
            log.warning("%s That permission is left out.", error)  # a server's change must not end a run
            return None
        source, tool = origins[permission.tool]
        says_whose = given.tool.startswith(_accepted(f"{source.name}_"))
        if rival := next((other for other in unheard if not says_whose or other.name == source.name), None):
            log.warning(
                "allow names %r, which may mean a tool of the server %s, so it asks while that server is down. %s",
                given.tool,
                rival.name,
                "Give each server a name." if rival.name == source.name else f"Write {_qualified(source, tool)!r}.",
            )
            return None
        return permission


class _Naming:
    """No source gets a name that another has or has had, or it could inherit the permission for that one's tool."""

    def __init__(self, own: Mapping[str, AnyTool]) -> None:
        self._claims: dict[str, set[object]] = {name: {None} for name in own}

    def origins(self, sources: Sequence[ToolSource], listings: Listings) -> Origins:
        listed = [(source, tool) for source, tools in zip(sources, listings, strict=True) for tool in tools]
        for source, tool in listed:
            self._claims.setdefault(_accepted(tool.name), set()).add((source, tool.name))
        origins: Origins = {}
        for source, tool in listed:
            if len(self._claims[name := _accepted(tool.name)]) > 1:
                name = _qualified(source, tool)
                while name in origins or name in self._claims:
                    name = _marked(name, f"{tool.source} {name}")
            origins[name] = source, tool
        return origins


def listings_of(sources: Sequence[ToolSource]) -> Listings:
    for source in sources:
        source.start()
    return [source.tools() for source in sources]


def joined(own: Mapping[str, AnyTool], sources: Sequence[ToolSource], listings: Listings) -> dict[str, AnyTool]:
    """The tools that a new agent would have."""
    return _with_own(own, _Naming(own).origins(sources, listings))


def _with_own(own: Mapping[str, AnyTool], origins: Origins) -> dict[str, AnyTool]:
    named = {name: tool if name == tool.name else replace(tool, name=name) for name, (_, tool) in origins.items()}
    return {**own, **named}


def _qualified(source: ToolSource, tool: AnyTool) -> str:
    return _accepted(f"{source.name}_{tool.name}")


def _accepted(name: str) -> str:
    """In the form that every provider takes."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name) or "unnamed"
    return plain if len(plain) <= _LONGEST_NAME else _marked(plain, name)


def _marked(name: str, identity: str) -> str:
    return f"{name[: _LONGEST_NAME - 7]}_{hashlib.sha256(identity.encode(errors='replace')).hexdigest()[:6]}"
