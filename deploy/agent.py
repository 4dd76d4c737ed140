"""The agent that the server runs. For your own, give `Agent` your tools, and leave its store to the settings."""

from pathlib import Path

from handrail import Agent, Settings
from handrail.tools import builtin, mcp_servers

settings = Settings.load()
if settings.workspace == Path.cwd():  # the default, but the server's own folder is no place for users' files
    settings = settings.model_copy(update={"workspace": None})

# Without a workspace, a draft would land on the server, where its user cannot get at it.
tools = [tool for tool in builtin(settings) if settings.workspace or tool.name != "draft_email"]
graph = Agent(tools=[*tools, *mcp_servers(settings=settings)]).compile()
