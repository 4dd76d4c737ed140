"""Takes one thread through the graph to its next stop, while holding the thread's lease."""

import secrets
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from enum import Enum
from functools import cached_property, partial
from typing import Any

from langchain_core.runnables import RunnableConfig

from handrail.base.background import off_loop
from handrail.base.errors import NotFound, ThreadBusy, ThreadWaiting, UsageError, WrongUser
from handrail.base.settings import MEMORY
from handrail.base.text import clip
from handrail.gate.answers import Decision, read_decision
from handrail.gate.decisions import record
from handrail.graph.config import Kit
from handrail.graph.events import WATCHER, Watcher
from handrail.graph.node import Visit
from handrail.graph.request.reply_requirements import read_choice
from handrail.graph.state import Input
from handrail.graph.wiring import Graph, build
from handrail.inputs import Message, as_context, as_messages, as_name, as_output
from handrail.open_streams import holding, let_streams_close, wait_for_stream
from handrail.run import STILL_RUNNING, Run, read_hosted, read_run
from handrail.store.approvals import Approval
from handrail.store.checkpoints import Checkpoints
from handrail.store.threads import Thread

DECISION_PATIENCE = 900.0
"""Seconds that a decision waits for a run of its thread elsewhere, which may be carrying it out.
Any request waits as long for a stream that its caller has left."""


class Unset(Enum):
    UNSET = "the thread's user"


@dataclass(frozen=True)
class Leg:
    """What the graph is to do for a thread: take input, go on where it stopped, or nothing."""

    thread: str
    input: Input | None = None
    idle: bool = False
    hosted: bool = False


Opening = Callable[[ExitStack], Leg]
"""Checks a request and takes the thread's lease, which it leaves on the stack."""


class Runner:
    def __init__(self, kit: Kit) -> None:
        self.kit = kit
        self.setup: dict[str, Any] | None = None
        """Saved with each thread that is run, for the command line."""
        self._store = kit.store
        self._checkpoints = Checkpoints(kit.store.database)

    @cached_property
    def _graph(self) -> Graph:
        return build(self.kit, self._checkpoints)

    def travel(self, opening: Opening, watcher: Watcher) -> Run:
        with ExitStack() as held:
            leg: Leg | Run = opening(held)
            while isinstance(leg, Leg):
                config = _config(leg, watcher)
                config["max_concurrency"] = 1  # of LangGraph's threads for saving: a second would only be woken in vain
                output = {} if leg.idle else self._graph.invoke(leg.input, config, durability="sync")
                leg = self._arrive(leg, output, held)
            return leg

    async def atravel(self, opening: Opening, watcher: Watcher) -> Run:
        await let_streams_close()
        held = ExitStack()
        try:
            leg: Leg | Run
            leg, graph = await off_loop(lambda: (opening(held), self._graph))
            while isinstance(leg, Leg):
                output = {} if leg.idle else await graph.ainvoke(leg.input, _config(leg, watcher), durability="sync")
                leg = await off_loop(partial(self._arrive, leg, output, held))
            return leg
        except BaseException:
            await off_loop(held.close)
            raise

    def message(
        self,
        message: Message,
        thread: str | None,
        user: str | Unset | None,
        context: Any,
        tool_choice: Any,
        output: Any,
    ) -> Opening:
        messages = as_messages(message)
        id = secrets.token_hex(6) if thread is None else as_name("thread", thread)
        if not self.kit.sources:
            read_choice(tool_choice, self.kit.tools)
        input = Input(messages=messages, tool_choice=as_context(tool_choice), output_schema=as_output(output))
        if not isinstance(user, Unset):
            input["user"] = None if user is None else as_name("user", user)
        if context is not None:
            input["context"] = as_context(context)

        def opening(held: ExitStack) -> Leg:
            if self.kit.sources and tool_choice:  # this may start a server, so it has waited until now
                read_choice(tool_choice, self.kit.now().tools)
            store = self._store
            self._hold(held, id)
            if known := store.threads.find(id):
                self._check_owner(known, user)
                self._check_free(id)
                input["user"] = known.user
                change = partial(store.threads.update, id, status="running", setup=self.setup)
            else:
                title = clip(" ".join(messages[0].text[:200].split()), 80)
                new = Thread(id, self.kit.name, input.get("user"), title, self.setup, "running", time.time())
                change = partial(store.threads.add, new)
            held.enter_context(self._checkpoints.together(id, change))
            return Leg(id, input)

        return opening

    def resumption(self, thread: str) -> Opening:
        def opening(held: ExitStack) -> Leg:
            self._check_owner(self._store.threads.get(as_name("thread", thread)))
            self._hold(held, thread)
            return self._go_on(thread, again=True)

        return opening

    def decision(self, id: str, answer: Callable[[Approval], Any]) -> Opening:
        """`answer` gives the decision for the approval, in any form that `read_decision` takes."""

        def opening(held: ExitStack) -> Leg:
            approval = self._approval(id)
            decision = read_decision(answer(approval))
            if decision.id not in (None, approval.id):
                raise UsageError(f"The decision names approval {decision.id}, but {approval.id} was asked.")
            self._record(approval, decision)
            if approval.hosted:
                return Leg(approval.thread, idle=True, hosted=True)
            hint = "The decision is on record. Resume the thread when that run has ended."
            self._hold(held, approval.thread, DECISION_PATIENCE, hint)
            return self._go_on(approval.thread, again=False)

        return opening

    def get(self, thread: str) -> Run:
        if not (known := self._store.threads.find(as_name("thread", thread))):
            return read_hosted(self._store, thread, self.kit.name)
        self._check_owner(known)
        return read_run(self._store, thread)

    def _hold(self, held: ExitStack, thread: str, patience: float = 0, hint: str = "") -> None:
        """Take the thread's lease, after any stream that the caller has left on it."""
        database = self._store.database
        key = (database if database.location == MEMORY else database.location, thread)
        wait_for_stream(key, thread, DECISION_PATIENCE, hint)
        lease = held.enter_context(ExitStack())
        with ExitStack() as taking:
            taking.enter_context(self._store.leases.hold(thread, patience=patience, hint=hint))
            lease.enter_context(holding(key))  # outlasts the lease, so whoever waits for it finds the lease free
            lease.push(taking.pop_all())

    def _approval(self, id: str) -> Approval:
        if not isinstance(id, str):
            raise UsageError("A decision takes the approval's id: run.pending[0].id.")
        approval = self._store.approvals.get(id)
        if approval.agent != self.kit.name:
            raise NotFound(f"Approval {id} is in the inbox of the agent named {approval.agent!r}. Use that agent.")
        approval.require_open()
        return approval

    def _record(self, approval: Approval, decision: Decision) -> None:
        if approval.hosted and decision.type != "reject":
            raise UsageError(
                f"Thread {approval.thread} is kept by a LangGraph server or another checkpointer. "
                "Answer there. From here it can only be rejected."
            )
        state, _ = self._checkpoints.state(approval.thread) if decision.edited_action else ({}, False)
        turn: Any = {"user": approval.user, "context": state.get("context") or {}}
        visit = Visit(self.kit.now(), {"turn": turn}, {"configurable": {"thread_id": approval.thread}})
        record(visit, approval, decision, None)

    def _go_on(self, thread: str, *, again: bool) -> Leg:
        """With `again`, a run that failed or spent its budget gets a fresh one."""
        if self._store.approvals.blocking(thread):
            return Leg(thread, idle=True)
        state, unfinished = self._checkpoints.state(thread)
        if not unfinished and not (again and state.get("status") in ("failed", "limit")):
            return Leg(thread, idle=True)
        self._store.threads.update(thread, status="running", **({"setup": self.setup} if self.setup else {}))
        return Leg(thread, None if unfinished else Input(messages=[]))

    def _arrive(self, leg: Leg, output: dict[str, Any], held: ExitStack) -> Leg | Run:
        """Gives the lease back if the run has stopped. A hosted leg holds none."""
        if leg.hosted:
            return read_hosted(self._store, leg.thread, self.kit.name)
        run = read_run(self._store, leg.thread, saved=self._checkpoints.state(leg.thread, output.get("messages", ())))
        if run.error == STILL_RUNNING:  # the last question was decided elsewhere just after the graph paused
            return Leg(leg.thread)
        self._store.threads.update(leg.thread, status=run.status)
        held.close()
        return run

    def _check_owner(self, thread: Thread, user: str | Unset | None = Unset.UNSET) -> None:
        if thread.agent != self.kit.name:
            raise UsageError(f"Thread {thread.id} belongs to the agent named {thread.agent!r}. Use that agent.")
        if user is not Unset.UNSET and user != thread.user:
            raise WrongUser(f"Thread {thread.id} belongs to another user. Start a new thread.")

    def _check_free(self, thread: str) -> None:
        if approvals := self._store.approvals.blocking(thread):
            waiting = ", ".join(f"{approval.tool} ({approval.id})" for approval in approvals)
            raise ThreadWaiting(
                f"Thread {thread} waits for a decision on {waiting}. Approve or reject first.", approvals
            )
        if self._store.calls.owes_outcome(thread):
            raise ThreadBusy(
                f"Thread {thread} stopped in the middle of an action, or before an approved one. Resume it first."
            )


def _config(leg: Leg, watcher: Watcher) -> RunnableConfig:
    return {"configurable": {"thread_id": leg.thread, WATCHER: watcher}}
