"""Makes a user's graph safe to write from: its checkpoint is saved first, and one run at a time acts on a thread.

A checkpointer takes two runs at once for two branches. Each would ask the model, and make the next calls.
"""

import os
import threading
from asyncio import AbstractEventLoop
from contextlib import ExitStack
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver

from handrail.base.errors import ThreadBusy
from handrail.base.forks import after_fork
from handrail.base.langgraph_internals import checkpointer_of
from handrail.base.langgraph_loop import GraphRun
from handrail.gate.callers import server_run
from handrail.gate.context import GateContext
from handrail.store import Store

HANDOVER_SECONDS = 1.0
"""How long a run waits for the thread. Python closes an abandoned async stream only a moment after its `break`."""


@dataclass
class _Leases:
    lock: threading.Lock = field(default_factory=threading.Lock)
    held: set[tuple[str, str]] = field(default_factory=set)


_of_run: WeakKeyDictionary[object, _Leases] = WeakKeyDictionary()
_holders: dict[tuple[str, str], tuple[GraphRun, ExitStack]] = {}
after_fork(_holders.clear)


def hold_thread(context: GateContext) -> None:
    """Wait until this step's checkpoint is saved, and hold the thread until the graph's run ends.

    By default LangGraph saves in the background. After a crash, the thread would have forgotten a call that ran.
    Raises `ThreadBusy` if another run holds the thread, or has moved it on since this one began.
    """
    if run := GraphRun.of(context.config):
        scope = f"gate {context.gate.name} {context.position.namespace}"
        hold_for_run(run, context.store, context.thread, scope, context.config, context.loop)


def hold_for_run(
    run: GraphRun, store: Store, thread: str, scope: str, config: RunnableConfig, loop: AbstractEventLoop | None
) -> None:
    """Do that for `run`, from the task that has `config`. Runs exclude each other within one `scope`."""
    if (saver := checkpointer_of(config)) is None:
        return
    run.wait_for_checkpoint()
    private = f" {os.getpid()} {id(saver)}" if isinstance(saver, InMemorySaver) else ""  # each has its own thread "1"
    key = thread, scope + private
    leases = _of_run.setdefault(run.loop, _Leases())
    with leases.lock, ExitStack() as lease:
        if key in leases.held:
            return
        # One who answers an interrupt from within the loop over its stream does not race with that stream.
        if (holder := _holders.get(key)) and holder[0].has_interrupted():
            holder[1].close()
        lease.enter_context(store.leases.hold(*key, HANDOVER_SECONDS, run=server_run(config) or ""))
        if run.is_outdated(loop):
            raise ThreadBusy(f"Thread {thread} went on in another run. Read its state again.")
        lease.callback(_holders.pop, key, None)
        _holders[key] = run, (kept := lease.pop_all())
        leases.held.add(key)
        run.at_exit(kept.close)
