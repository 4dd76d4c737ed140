"""A set of tools that is only known at run time, and may change."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial

from handrail.tools.definition.tool import AnyTool


class ToolSource(ABC):
    """Goes in an agent's list of tools, and is asked for its tools before each step. Creating one starts nothing."""

    name: str
    """The prefix for a tool whose name clashes with another's."""
    problem: str | None = None
    """Why its tools are missing, as a sentence for a person."""
    notes: Sequence[str] = ()
    """Warnings about tools that were left out, and about configured names that match no tool."""
    expected: Sequence[str] = ()
    """Tools that the user has named, and that it may list only later."""

    def start(self) -> None:  # noqa: B027
        """Start connecting without blocking, so that several sources get ready in parallel."""

    @abstractmethod
    def tools(self) -> Sequence[AnyTool]:
        """Return the tools, as the same object while they are unchanged. It may block; errors go to `problem`."""


def server_of(tool: AnyTool) -> str | None:
    """The name of the MCP server that a tool comes from."""
    return (tool.source.removeprefix("mcp:").rpartition(" ")[0] or None) if tool.source.startswith("mcp:") else None


def name_on_server(tool: AnyTool) -> str:
    """What an MCP server calls its tool, which the model may know by another name."""
    function = tool.run.function
    return str(function.args[0]) if server_of(tool) and isinstance(function, partial) else tool.name
