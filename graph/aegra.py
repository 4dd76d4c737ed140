"""Aegra starts every run at once, repeats one whose worker died, and keeps no order among a thread's runs.

So a run first waits for its thread, and then looks whether its input is still new. One that is not goes on without
input. It must not fail: Aegra would mark the thread as failed, and refuse the answer to its next question.
"""

import re
from dataclasses import replace
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.types import Command

from handrail.base.background import off_loop
from handrail.base.errors import StoreError
from handrail.graph.answers import ids_in
from handrail.graph.approval import meant_for_another
from handrail.graph.callers import caller_of
from handrail.store import Store

OUTAGE_SECONDS = (1, 2, 4, 8, 15, 30)
"""The pauses after which a run that lost its database tries to go on."""
_SETTLING = 1.5
"""Aegra holds an answer to a busy thread for about a second, and dates its run from when the thread asks again."""
_INTERRUPT_ID = re.compile("[0-9a-f]{32}")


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


async def received(store: Store, config: RunnableConfig, thread: str, run: str) -> float | None:
    """The earliest time at which the run's request may have come in. It may have stood in the queue since."""
    if noted := caller_of(config).began:
        return noted
    from aegra_api.core.database import db_manager
    from sqlalchemy import text

    async with db_manager.get_engine().connect() as connection:
        created = await connection.scalar(text("SELECT created_at FROM runs WHERE run_id = :run"), {"run": run})
    asked = await off_loop(partial(store.approvals.of_thread, thread))
    return created and float(created.timestamp()) - (_SETTLING if len(asked) > 1 else 0)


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
        stale = any(meant_for_another(store, question, run, began) for question in shown)
    if shown and not stale:
        return command
    return replace(command, resume=None) if command.update or command.goto else None
