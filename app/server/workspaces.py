"""Separates the users' workspaces when a server with authentication starts."""

import os
import sys
from pathlib import Path

from aegra_api.config import get_config_dir
from aegra_api.services.langgraph_service import get_langgraph_service

from handrail.base.errors import SetupError
from handrail.base.settings import Settings, default_config
from handrail.graph.hosting import deployment
from handrail.server.services import DATA_VARIABLE
from handrail.tools import BUILTIN, detect_objects, draft_email, reply_email, run_python, send_email
from handrail.tools.builtin.files.workspace import needs_workspace
from handrail.tools.definition.tool import AnyTool
from handrail.tools.definition.user_workspaces import separate_users
from handrail.tools.mcp.server import Server

_SHARED_VARIABLE = "HANDRAIL_SHARED_WORKSPACE"
_FILE_FUNCTIONS = [each.run.function for each in BUILTIN if each.needs is needs_workspace] + [
    each.run.function for each in (detect_objects, reply_email, run_python)
]


def set_up_workspaces() -> None:
    """Give each user their own part of every workspace that the operator has not named as shared."""
    tools = [tool for agent in deployment.agents.values() for tool in agent.gate.tools.values()]
    on_files = _workspaces([tool for tool in tools if tool.run.function in _FILE_FUNCTIONS])
    _check_server_paths(on_files)
    shared = _shared(_workspaces(tools))
    attaching = [tool for tool in tools if tool.run.function in (send_email.run.function, draft_email.run.function)]
    _check_server_paths(_workspaces(attaching) & shared)  # in a folder of their own, a user can attach no such file
    _check_mcp_servers(on_files - shared)
    separate_users(shared=shared)


def _workspaces(tools: list[AnyTool]) -> set[Path]:
    return {tool.settings.workspace for tool in tools if tool.settings and tool.settings.workspace}


def _shared(workspaces: set[Path]) -> frozenset[Path]:
    named = {
        Path(each).expanduser().resolve() for each in os.environ.get(_SHARED_VARIABLE, "").split(os.pathsep) if each
    }
    for unused in named - {workspace.resolve() for workspace in workspaces}:
        raise SetupError(
            f"{_SHARED_VARIABLE} names {unused}, which is no tool's workspace. Set HANDRAIL_WORKSPACE to it too."
        )
    return frozenset(workspace for workspace in workspaces if workspace.resolve() in named)


def _check_server_paths(workspaces: set[Path]) -> None:
    """Refuse a workspace that holds the server's files: a user could change its code, or become a reviewer."""
    for workspace in workspaces:
        if inside := next((path for path in _server_paths() if path.is_relative_to(workspace.resolve())), None):
            raise SetupError(
                f"Every user could reach {inside} through the tools. Set HANDRAIL_WORKSPACE to a folder of its own."
            )


def _check_mcp_servers(separate: set[Path]) -> None:
    """Refuse an MCP server on a per-user workspace: it serves all users, and cannot keep their folders apart."""
    sources = [
        source for agent in deployment.agents.values() if agent.gate.sources for source in agent.gate.sources.each
    ]
    for server in (source for source in sources if isinstance(source, Server)):
        for workspace in separate:
            if server.uses_folder(workspace):
                raise SetupError(
                    f"The MCP server {server.name} is given {workspace}, and would show each user the others' files. "
                    f"Give it another folder, or share this one with {_SHARED_VARIABLE}."
                )


def _server_paths() -> list[Path]:
    """List the server's code, settings and data. The working folder is among them, so it cannot be a workspace."""
    settings, folder = Settings.load(), get_config_dir() or Path()
    graphs = [folder / file for file in get_langgraph_service().list_graphs().values()]
    named = (settings.tokens, settings.config or default_config(), settings.mcp_config, os.environ.get(DATA_VARIABLE))
    return [Path(path).resolve() for path in (*named, *settings.skills, folder, *graphs, Path(), *sys.path) if path]
