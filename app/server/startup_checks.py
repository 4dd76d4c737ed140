"""The checks that a worker makes before it takes requests."""

import secrets
from functools import cache, partial

from aegra_api.core.auth_middleware import get_auth_instance
from aegra_api.core.database import db_manager
from aegra_api.services.langgraph_service import get_langgraph_service
from sqlalchemy import text

from handrail.base.background import off_loop
from handrail.base.errors import SetupError
from handrail.graph.hosting import aegra, deployment
from handrail.server import tokens
from handrail.server.auth import auth, tokens_file
from handrail.store import Store
from handrail.store.postgres.server import lock

_STORES = "CREATE TABLE IF NOT EXISTS handrail_stores (agent TEXT PRIMARY KEY, identity TEXT NOT NULL)"
"""A table in Aegra's database. The SQL tools refuse a database that has it, since it holds all users' messages."""
_FIRST_STORE = (
    "INSERT INTO handrail_stores VALUES (:agent, :identity) "
    "ON CONFLICT (agent) DO UPDATE SET agent = excluded.agent RETURNING identity"
)


@cache
def authenticates() -> bool:
    aegra.check_authentication()
    loaded, file = get_auth_instance(), tokens_file()
    if loaded is auth and file:
        tokens.read(file)
    return bool(file) if loaded is auth else loaded is not None


async def check_stores() -> None:
    """Raise `SetupError` unless every agent has the same store here as in the server's first worker."""
    service = get_langgraph_service()
    for graph in service.list_graphs():  # a factory would compile its graph only for the first run
        await service.get_graph_for_validation(graph)
    for name, agent in deployment.agents.items():
        await off_loop(partial(deployment.set_clock, agent.gate.store))
        ours = await off_loop(partial(_identity, agent.gate.store))
        async with db_manager.get_engine().begin() as connection:
            await connection.execute(text(lock("the stores")))  # of workers that start together, one is first
            await connection.execute(text(_STORES))
            first = await connection.scalar(text(_FIRST_STORE), {"agent": name, "identity": ours})
        if first != ours:
            raise SetupError(
                f"The agent {name!r} has another store here than the server's workers have used, so a yes could be "
                "spent twice. Give all workers the same HANDRAIL_STORE, or start with a new DATABASE_URL too."
            )


def _identity(store: Store) -> str | None:
    """Return the store's random id. It is kept in the store, so it survives a dump and restore."""
    store.marks.add("", "", "identity", secrets.token_hex(16))
    return store.marks.find("", "", "identity")
