"""What has to hold before a worker takes requests."""

import os
import secrets
import sys
from functools import cache, partial
from pathlib import Path

from aegra_api.config import get_config_dir
from aegra_api.core.auth_middleware import get_auth_instance
from aegra_api.core.database import db_manager
from aegra_api.services.langgraph_service import get_langgraph_service
from sqlalchemy import text

from handrail.base.background import off_loop
from handrail.base.errors import SetupError
from handrail.base.settings import Settings, default_config
from handrail.graph import aegra, hosting
from handrail.server import tokens
from handrail.server.auth import auth, tokens_file
from handrail.server.services import DATA
from handrail.store import Store
from handrail.store.server import lock
from handrail.tools import BUILTIN, detect_objects, run_python
from handrail.tools.workspace import needs_workspace

_STORES = "CREATE TABLE IF NOT EXISTS handrail_stores (agent TEXT PRIMARY KEY, identity TEXT NOT NULL)"
"""In Aegra's database. By this table the SQL tools also know to refuse it: it holds every user's messages."""
_FIRST_STORE = (
    "INSERT INTO handrail_stores VALUES (:agent, :identity) "
    "ON CONFLICT (agent) DO UPDATE SET agent = excluded.agent RETURNING identity"
)
_ON_FILES = [each.run.function for each in BUILTIN if each.needs is needs_workspace] + [
    each.run.function for each in (detect_objects, run_python)
]


@cache
def authenticates() -> bool:
    aegra.check_authentication()
    loaded, file = get_auth_instance(), tokens_file()
    if loaded is auth and file:
        tokens.read(file)
    return bool(file) if loaded is auth else loaded is not None


async def check_stores() -> None:
    """Two workers can each have a PostgreSQL store, and still not the same one."""
    service = get_langgraph_service()
    for graph in service.list_graphs():  # a factory would compile its graph only for the first run
        await service.get_graph_for_validation(graph)
    for name, kit in hosting.served.items():
        await off_loop(partial(hosting.set_clock, kit.store))
        ours = await off_loop(partial(_identity, kit.store))
        async with db_manager.get_engine().begin() as connection:
            await connection.execute(text(lock("the stores")))  # of workers that start together, one is first
            await connection.execute(text(_STORES))
            first = await connection.scalar(text(_FIRST_STORE), {"agent": name, "identity": ours})
        if first != ours:
            raise SetupError(
                f"The agent {name!r} has another store here than the server's workers have used, so a yes could be "
                "spent twice. Give all workers the same HANDRAIL_STORE, or start with a new DATABASE_URL too."
            )


def check_workspaces() -> None:
    """A user approves their own writes, and so could make themselves a reviewer, or change the server's code."""
    tools = [tool for kit in hosting.served.values() for tool in kit.tools.values() if tool.run.function in _ON_FILES]
    for workspace in {tool.settings.workspace for tool in tools if tool.settings and tool.settings.workspace}:
        if inside := next((path for path in _own_paths() if path.is_relative_to(workspace.resolve())), None):
            raise SetupError(
                f"Every user could reach {inside} through the tools. Set HANDRAIL_WORKSPACE to a folder of its own."
            )


def _own_paths() -> list[Path]:
    """The server's code, settings and data. Its working folder is one, so no workspace is shared by default."""
    settings, folder = Settings.load(), get_config_dir() or Path()
    graphs = [folder / file for file in get_langgraph_service().list_graphs().values()]
    named = (settings.tokens, settings.config or default_config(), settings.mcp_config, os.environ.get(DATA))
    return [Path(path).resolve() for path in (*named, *settings.skills, folder, *graphs, Path(), *sys.path) if path]


def _identity(store: Store) -> str | None:
    """It goes with a dump, so a store may move."""
    store.marks.add("", "", "identity", secrets.token_hex(16))
    return store.marks.find("", "", "identity")
