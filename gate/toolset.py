"""A gate's tools with the permissions for them, and those that sources such as MCP servers add at run time."""

import hashlib
import logging
import operator
import re
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from handrail.base.errors import SetupError
from handrail.gate.policy.permissions import Permission, as_permission
from handrail.tools.definition.source import ToolSource
from handrail.tools.definition.tool import AnyTool

_MAX_NAME_LENGTH = 64
Listings = Sequence[Sequence[AnyTool]]
Origins = dict[str, tuple[ToolSource, AnyTool]]
"""For each name that the model sees, the source and the tool as it was listed."""
log = logging.getLogger("handrail")


@dataclass(frozen=True, eq=False)
class Toolset:
    tools: Mapping[str, AnyTool]
    allow: Sequence[Permission] = ()

    @cached_property
    def with_deps(self) -> list[str]:
        return [name for name, tool in self.tools.items() if any(each.needs_deps for each in tool.bindings)]

    def langchain_tools(self) -> list[Any]:
        return [tool.langchain for tool in self.tools.values() if tool.langchain]


class ToolSources:
    def __init__(self, own: Toolset, each: Sequence[ToolSource]) -> None:
        self.each, self._own, self._naming = each, own, _Naming(own.tools)
        self._latest: tuple[Listings, list[ToolSource], Toolset] | None = None

    @property
    def problems(self) -> list[str]:
        return [source.problem for source in self.each if source.problem]

    def current(self) -> Toolset:
        """Return the own tools and those of the sources. It is the same object until a source changes."""
        listings = listings_of(self.each)
        down = [source for source, tools in zip(self.each, listings, strict=True) if source.problem and not tools]
        if self._latest and all(map(operator.is_, self._latest[0], listings, strict=False)) and down == self._latest[1]:
            return self._latest[2]
        origins = self._naming.origins(self.each, listings)
        tools = _with_own(self._own.tools, origins)
        allow = [one for given in self._own.allow if (one := self._permission(given, tools, origins, down))]
        self._latest = listings, down, Toolset(tools, allow)
        return self._latest[2]

    def _permission(
        self, given: Permission, tools: Mapping[str, AnyTool], origins: Origins, down: Sequence[ToolSource]
    ) -> Permission | None:
        """Return the permission under the name that its tool has now. Nobody knows the tools of the sources `down`."""
        if given.tool in self._own.tools:
            return given
        meant = [name for name, origin in origins.items() if given.tool in (name, _qualified(*origin))]
        if not meant and (down or any(given.tool in source.expected for source in self.each)):
            return None
        permission = copy(given)
        permission.tool = meant[0] if meant else given.tool
        try:
            if len(meant) > 1:
                raise SetupError(f"allow names {given.tool!r}, which fits several tools: {', '.join(meant)}.")
            as_permission(permission, tools)
        except SetupError as error:
            if not self._latest:
                raise
            log.warning("%s That permission is left out.", error)  # a server's change must not end a run
            return None
        source, tool = origins[permission.tool]
        says_whose = given.tool.startswith(_accepted(f"{source.name}_"))
        if other := next((other for other in down if not says_whose or other.name == source.name), None):
            log.warning(
                "allow names %r, which may mean a tool of the server %s, so it asks while that server is down. %s",
                given.tool,
                other.name,
                "Give each server a name." if other.name == source.name else f"Write {_qualified(source, tool)!r}.",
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
    return plain if len(plain) <= _MAX_NAME_LENGTH else _marked(plain, name)


def _marked(name: str, identity: str) -> str:
    return f"{name[: _MAX_NAME_LENGTH - 7]}_{hashlib.sha256(identity.encode(errors='replace')).hexdigest()[:6]}"
