"""Aegra starts every run at once, repeats one whose worker died, and keeps no order among a thread's runs.

So a run first waits for its thread, and then looks whether its input is still new. One that is not goes on without
input. It must not fail: Aegra would mark the thread as failed, and refuse the answer to its next question.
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

OUTAGE_SECONDS = (1, 2, 4, 8, 15, 30)
"""The pauses after which a run that lost its database tries to go on."""
arrival: ContextVar[float | None] = ContextVar("arrival", default=None)
"""When the current request came in, for one that has to wait before Aegra sees it."""
_RECEIVED = "handrail_received"
_HELD_SECONDS = 1.5
"""Aegra holds an answer to a busy thread for about a second, and dates its run from when the thread asks again."""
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
def date_requests() -> None:
    """From now on, each run is saved with the time at which its request came in, whatever aegra.json says."""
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
    """By name, since psycopg is optional. Its pool's timeout is one too."""
    kinds = {kind.__name__ for kind in type(error).__mro__}
    return isinstance(error, StoreError | ConnectionError) or "OperationalError" in kinds


async def has_begun(checkpointer: Any, thread: str, run: str) -> bool:
    """Whether an earlier attempt of this run has taken its input into the thread."""
    if not isinstance(checkpointer, BaseCheckpointSaver):
        return False
    where = RunnableConfig(configurable={"thread_id": thread, "checkpoint_ns": ""})
    return bool([step async for step in checkpointer.alist(where, filter={"run_id": run, "source": "loop"}, limit=1)])


async def received(run: str) -> float | None:
    """When the run's request came in. It may have stood in the queue since."""
    from aegra_api.core.database import db_manager
    from sqlalchemy import text

    # A worker that has yet to load one of our graphs, as from a factory, notes no time.
    time = f"COALESCE((execution_params ->> '{_RECEIVED}')::float8, extract(epoch FROM created_at) - {_HELD_SECONDS})"
    async with db_manager.get_engine().connect() as connection:
        found: float | None = await connection.scalar(text(f"SELECT {time} FROM runs WHERE run_id = :id"), {"id": run})
    return found


def without_stale_answer(store: Store, command: Command[Any], config: RunnableConfig, thread: str, run: str) -> Any:
    """LangGraph would save an answer that comes too late, and hand it to the question that is open now."""
    answer, began = command.resume, caller_of(config).began
    # One that names its interrupt reaches no other. But with its checkpoint, it would go back and ask again.
    exact = isinstance(answer, dict) and all(map(_INTERRUPT_ID.fullmatch, answer))
    if answer is None or (exact and not config["configurable"].get("checkpoint_id")):
        return command
    asked = store.approvals.of_thread(thread)
    shown = [question for question in asked if question.status == "open"]
    if named := ids_in(answer):
        stale = named <= {question.id for question in asked if question.status != "open"}
    else:
        stale = any(is_stale(store, question, run, began) for question in shown)
    if shown and not stale:
        return command
    return replace(command, resume=None) if command.update or command.goto else None
