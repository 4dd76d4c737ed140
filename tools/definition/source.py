"""A set of tools that is only known at run time, and may change."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial

from handrail.tools.definition.tool import AnyTool


class ToolSource(ABC):
    """Stands among an agent's tools, and is asked before each step. Making one starts nothing."""

    name: str
    """Goes before the name of a tool that clashes with another."""
    problem: str | None = None
    """Why its tools are missing, as a sentence for a person."""
    notes: Sequence[str] = ()
    """Which single tools are left out, and which of the user's names fit none."""
    expected: Sequence[str] = ()
    """Tools that the user has named, and that it may list only later."""

    def start(self) -> None:  # noqa: B027
        """Begin what `tools` would wait for, so that several sources get ready side by side. Never blocks."""

    @abstractmethod
    def tools(self) -> Sequence[AnyTool]:
        """The same object for as long as nothing has changed. It may block, but a failure goes to `problem`."""


def server_of(tool: AnyTool) -> str | None:
    """The name of the MCP server that a tool comes from."""
    return (tool.source.removeprefix("mcp:").rpartition(" ")[0] or None) if tool.source.startswith("mcp:") else None


def name_on_server(tool: AnyTool) -> str:
    """What an MCP server calls its tool, which the model may know by another name."""
    function = tool.run.function
    return str(function.args[0]) if server_of(tool) and isinstance(function, partial) else tool.name
