"""The agent that the server runs. For your own, give `Agent` your tools, and leave its store to the settings."""

from pathlib import Path

from handrail import Agent, Settings
from handrail.tools import builtin, mcp_servers

settings = Settings.load()
if settings.workspace == Path.cwd():  # all users share the workspace, so the server's own folder is not one
    settings = settings.model_copy(update={"workspace": None})

graph = Agent(tools=[*builtin(settings), *mcp_servers(settings=settings)]).compile()
