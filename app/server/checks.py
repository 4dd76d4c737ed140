"""What has to hold before a worker takes requests."""

import os
import secrets
from functools import cache, partial
from pathlib import Path

from aegra_api.config import get_config_dir, load_auth_config
from aegra_api.core.auth_middleware import get_auth_instance
from aegra_api.core.database import db_manager
from aegra_api.services.langgraph_service import get_langgraph_service

from handrail.base.background import off_loop
from handrail.base.errors import SetupError
from handrail.graph import hosting
from handrail.server import tokens
from handrail.server.auth import auth, tokens_file
from handrail.server.services import DATA
from handrail.store import Store
from handrail.tools.workspace import needs_workspace

_STORES = ("handrail", "stores")
"""In Aegra's own key-value store, out of its clients' reach: their keys begin with `users`."""


@cache
def authenticates() -> bool:
    """Raises `SetupError` where Aegra would only warn, and then serve everyone as one user."""
    loaded, file = get_auth_instance(), tokens_file()
    if loaded is None and (named := load_auth_config()):
        raise SetupError(f"Aegra could not load the authentication {named.get('path')!r}. Its log says why.")
    if loaded is None and file:
        raise SetupError('HANDRAIL_TOKENS is set, so aegra.json needs "auth": {"path": "handrail.server.auth:auth"}.')
    if loaded is auth and file:
        tokens.read(file)
    return bool(file) if loaded is auth else loaded is not None


async def check_stores() -> None:
    """Two workers can each have a PostgreSQL store, and still not the same one."""
    service, notes = get_langgraph_service(), db_manager.get_store()
    for graph in service.list_graphs():  # a factory would compile its graph only for the first run
        await service.get_graph_for_validation(graph)
    for name, kit in hosting.served.items():
        await off_loop(partial(hosting.set_clock, kit.store))
        ours = await off_loop(partial(_identity, kit.store))
        if (known := await notes.aget(_STORES, name)) is None:
            await notes.aput(_STORES, name, {"identity": ours}, index=False)
        elif known.value["identity"] != ours:
            raise SetupError(
                f"The agent {name!r} has another store here than the server's workers have used, so a yes could be "
                "spent twice. Give all workers the same HANDRAIL_STORE, or start with a new DATABASE_URL too."
            )


def check_workspaces() -> None:
    """A user approves their own writes, and so could make themselves a reviewer, or change the server's code."""
    guarded = [Path(path).resolve() for path in (tokens_file(), get_config_dir(), os.environ.get(DATA)) if path]
    tools = [tool for kit in hosting.served.values() for tool in kit.tools.values() if tool.needs is needs_workspace]
    for workspace in {tool.settings.workspace for tool in tools if tool.settings and tool.settings.workspace}:
        if inside := next((path for path in guarded if path.is_relative_to(workspace.resolve())), None):
            raise SetupError(
                f"Every user could reach {inside} with the file tools. Set HANDRAIL_WORKSPACE to a folder of its own."
            )


def _identity(store: Store) -> str | None:
    """It goes with a dump, so a store may move."""
    store.marks.add("", "", "identity", secrets.token_hex(16))
    return store.marks.find("", "", "identity")
