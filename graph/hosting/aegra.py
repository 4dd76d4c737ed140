"""Makes runs safe on Aegra, which starts a thread's runs in any order and repeats one whose worker died.

A run waits for its thread's lease and then drops its input if that is stale. It must not fail instead: Aegra would
mark the thread as failed, and refuse the answer to its next interrupt.
"""

import re
from contextvars import ContextVar
from dataclasses import replace
from functools import cache
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.types import Command

from handrail.base.errors import SetupError, StoreError
from handrail.base.settings import Settings
from handrail.gate.answers import ids_in
from handrail.gate.callers import caller_of
from handrail.gate.interrupts import is_stale
from handrail.graph.hosting import deployment
from handrail.store import Store

RETRY_DELAYS = (1, 2, 4, 8, 15, 30)
"""Seconds to wait before each retry of a run that lost its database."""
arrival: ContextVar[float | None] = ContextVar("arrival", default=None)
"""When the current HTTP request arrived, if it was queued before Aegra saw it."""
_RECEIVED = "handrail_received"
_HELD_SECONDS = 1.5
"""Aegra delays an answer to a busy thread by about a second, and timestamps its run only after that."""
_INTERRUPT_ID = re.compile("[0-9a-f]{32}")


def check_authentication() -> None:
    """Raises `SetupError` where Aegra would at most warn, and then serve everyone as one user."""
    from aegra_api.config import load_auth_config
    from aegra_api.core.auth_middleware import get_auth_instance

    if get_auth_instance() is not None:
        return
    if named := load_auth_config():
        raise SetupError(f"Aegra could not load the authentication {named.get('path')!r}. Its log says why.")
    if Settings.load().tokens:
        raise SetupError('HANDRAIL_TOKENS is set, so aegra.json needs "auth": {"path": "handrail.server.auth:auth"}.')


@cache
def timestamp_runs() -> None:
    """Install SQLAlchemy listeners that save each run with the time at which its request arrived."""
    from aegra_api.core.orm import Run
    from sqlalchemy import event, orm

    def began(session: orm.Session, _: object) -> None:
        session.info.setdefault(_RECEIVED, deployment.now())

    def saving(_: object, __: object, run: Any) -> None:
        if (session := orm.object_session(run)) and run.execution_params:
            run.execution_params = run.execution_params | {_RECEIVED: arrival.get() or session.info.get(_RECEIVED)}

    event.listen(orm.Session, "after_transaction_create", began)
    event.listen(Run, "before_insert", saving)


def is_outage(error: Exception) -> bool:
    """Whether a database is unreachable. psycopg is optional, so its error (pool timeouts too) is matched by name."""
    kinds = {kind.__name__ for kind in type(error).__mro__}
    return isinstance(error, StoreError | ConnectionError) or "OperationalError" in kinds


async def has_begun(checkpointer: Any, thread: str, run: str) -> bool:
    """Whether an earlier attempt of this run has taken its input into the thread."""
    if not isinstance(checkpointer, BaseCheckpointSaver):
        return False
    where = RunnableConfig(configurable={"thread_id": thread, "checkpoint_ns": ""})
    return bool([step async for step in checkpointer.alist(where, filter={"run_id": run, "source": "loop"}, limit=1)])


async def received_at(run: str) -> float | None:
    """Return when the run's request arrived, which may be long before the run left the queue."""
    from aegra_api.core.database import db_manager
    from sqlalchemy import text

    # A worker that has not loaded a Handrail graph yet, as with a graph factory, saves no time.
    time = f"COALESCE((execution_params ->> '{_RECEIVED}')::float8, extract(epoch FROM created_at) - {_HELD_SECONDS})"
    async with db_manager.get_engine().connect() as connection:
        found: float | None = await connection.scalar(text(f"SELECT {time} FROM runs WHERE run_id = :id"), {"id": run})
    return found


def without_stale_answer(store: Store, command: Command[Any], config: RunnableConfig, thread: str, run: str) -> Any:
    """Drop a resume value that answers a closed approval. LangGraph would apply it to the one that is open now."""
    answer, began = command.resume, caller_of(config).began
    # An answer keyed by interrupt id reaches no other interrupt, but with a checkpoint id it would fork and ask again.
    exact = isinstance(answer, dict) and all(map(_INTERRUPT_ID.fullmatch, answer))
    if answer is None or (exact and not config["configurable"].get("checkpoint_id")):
        return command
    asked = store.approvals.of_thread(thread)
    shown = [question for question in asked if question.status == "open"]
    if named := ids_in(answer):
        stale = named <= {question.id for question in asked if question.status != "open"}
    else:
        stale = any(is_stale(store, question, run, began, keyed=exact) for question in shown)
    if shown and not stale:
        return command
    return replace(command, resume=None) if command.update or command.goto else None
