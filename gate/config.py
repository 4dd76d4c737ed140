"""What a gate is set up with."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from handrail.base.errors import SetupError
from handrail.gate.policy.approvers import Roles
from handrail.gate.toolset import Toolset, ToolSources
from handrail.store import Store
from handrail.tools.definition.tool import AnyTool


@dataclass(frozen=True)
class GateConfig:
    name: str
    """Scopes the inbox, the record and the standing permissions."""
    store: Store
    toolset: Toolset
    expire_after: Callable[[], float | None] = lambda: None
    """Returns the seconds for which an approval stays valid. It may read the settings."""
    roles: Roles | None = None
    max_result: int | None = None
    """Characters of a result that reach the model."""
    sources: ToolSources | None = None
    """MCP servers, which add tools at run time."""
    deps: Any = field(default=None, repr=False, compare=False)
    subagent: str | None = None
    """Where an agent runs within another: its own name. `name` and `store` are then the outermost agent's."""

    @property
    def tools(self) -> Mapping[str, AnyTool]:
        return self.toolset.tools

    @property
    def problems(self) -> list[str]:
        """Why some tools are missing."""
        return self.sources.problems if self.sources else []

    def require_deps(self, of_call: Any = None) -> Any:
        """Return the call's deps, or else the gate's. Raises where a tool would spend its yes and then fail on None."""
        deps = self.deps if of_call is None else of_call
        if deps is None and self.tools_with_deps:
            raise SetupError(f"{self.tools_with_deps[0]} takes a Context[…] with deps, and there are none. Give deps=.")
        return deps

    @property
    def tools_with_deps(self) -> list[str]:
        return self.toolset.with_deps

    def current(self) -> "GateConfig":
        """Return the config with the tools that its sources have now. This may start a server, so it can block."""
        return replace(self, toolset=self.sources.current()) if self.sources else self
