"""The tools of the agent that a command is about, with those of its MCP servers."""

from handrail.base.settings import Settings
from handrail.cli.lookup import load_agent
from handrail.tools import builtin
from handrail.tools.definition.tool import AnyTool
from handrail.tools.mcp import mcp_servers


def tools_of(agent: str | None, settings: Settings) -> tuple[str, list[AnyTool]]:
    """The agent's name and its tools. This starts its servers."""
    if agent:
        return load_agent(agent).name, load_agent(agent).tools
    if not (servers := mcp_servers(settings=settings)):
        return "default", builtin(settings)
    from handrail.gate.toolset import joined, listings_of

    own = {tool.name: tool for tool in builtin(settings)}
    return "default", list(joined(own, servers, listings_of(servers)).values())
