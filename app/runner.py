"""Takes one thread through the graph to its next pause or its end, while holding the thread's lease."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from langchain_core.runnables import RunnableConfig

from handrail.base.background import Stopped, off_loop
from handrail.base.errors import AlreadyDecided, ThreadBusy, ThreadWaiting, UsageError, WrongUser
from handrail.base.langgraph_internals import configured
from handrail.base.settings import MEMORY
from handrail.base.text import clip
from handrail.gate.answers import read_decision
from handrail.gate.context import HookContext
from handrail.gate.decisions import approval_of, record_decisions
from handrail.graph.config import AgentConfig
from handrail.graph.events import WATCHER, Watcher
from handrail.graph.node import DEPS, within_cancelled_run
from handrail.graph.request.output_types import restore_type
from handrail.graph.request.reply_requirements import parse_tool_choice
from handrail.graph.state import Input
from handrail.graph.wiring import Graph, build
from handrail.inputs import as_name
from handrail.open_streams import holding, let_streams_close, wait_for_stream
from handrail.requests import Decide, NewMessage, Resume, RunRequest
from handrail.resent_history import new_messages
from handrail.run import STILL_RUNNING, Run, read_hosted, read_run
from handrail.store.approvals import Approval
from handrail.store.cancelling import cancel_thread, is_cancelled, watching
from handrail.store.checkpoints import Checkpoints
from handrail.store.history import Stop, record_stop
from handrail.store.threads import CANCELLED, Thread
from handrail.tools.definition.context import Context
from handrail.waiting_runs import WaitingRuns

LEASE_TIMEOUT = 900.0
"""Seconds to wait for a thread's lease: after a decision, or while an abandoned stream still holds it."""


@dataclass(frozen=True)
class GraphInput:
    """The next invocation of the graph. Without `input`, the thread continues where it stopped."""

    thread: str
    input: Input | None = None


class Runner:
    def __init__(self, agent: AgentConfig) -> None:
        self.agent = agent
        self.setup: dict[str, Any] | None = None
        """Saved with each thread that is run, for the command line."""
        self._store = agent.gate.store
        self._checkpoints = Checkpoints(self._store.database)
        self._waiting = WaitingRuns(agent.gate)

    @cached_property
    def _graph(self) -> Graph:
        return build(self.agent, self._checkpoints)

    def run_until_pause(self, request: RunRequest, config: RunnableConfig, watcher: Watcher) -> Run:
        with ExitStack() as held:
            step = self._begin(request, config, held)
            while isinstance(step, GraphInput):
                step = self._finish(step.thread, held, self._invoke(step, config, watcher))
            return step

    async def arun_until_pause(self, request: RunRequest, config: RunnableConfig, watcher: Watcher) -> Run:
        await let_streams_close()
        held = ExitStack()
        try:
            step, _ = await off_loop(lambda: (self._begin(request, config, held), self._graph))
            while isinstance(step, GraphInput):
                output = await self._ainvoke(step, config, watcher)
                step = await off_loop(partial(self._finish, step.thread, held, output))
            return step
        except BaseException:
            await off_loop(held.close)
            raise

    def get(self, thread: str, *, all_turns: bool = False) -> Run:
        if not (known := self._store.threads.find(as_name("thread", thread))):
            return read_hosted(self._store, thread, self.agent.name)
        self._check_agent(known)
        return read_run(self._store, thread, all_turns=all_turns)

    def cancel(self, thread: str) -> Run:
        if not self._store.threads.find(as_name("thread", thread)) and self._store.hosted_threads.find(thread):
            raise UsageError(f"Thread {thread} is kept by a server or another checkpointer. Cancel its run there.")
        self._check_agent(self._store.threads.get(thread))
        cancel_thread(self._store, thread)
        return read_run(self._store, thread)

    def _invoke(self, step: GraphInput, config: RunnableConfig, watcher: Watcher) -> dict[str, Any]:
        stop = watcher.stop or threading.Event()
        own = _config(step, config, replace(watcher, stop=stop))
        try:
            with watching(self._store, step.thread, stop.set):
                return self._graph.invoke(step.input, own, durability="sync")
        except Stopped, ThreadBusy:  # the second: a call that it was about to claim has been closed
            if not self._is_cancelled(step.thread):
                raise
        except KeyboardInterrupt:
            stop.set()
            raise
        return {}

    async def _ainvoke(self, step: GraphInput, config: RunnableConfig, watcher: Watcher) -> dict[str, Any]:
        try:
            async with asyncio.timeout(None) as scope:
                with watching(self._store, step.thread, partial(_expire, scope, asyncio.get_running_loop())):
                    return await self._graph.ainvoke(step.input, _config(step, config, watcher), durability="sync")
        except Stopped, ThreadBusy, TimeoutError:
            if not await off_loop(partial(self._is_cancelled, step.thread)):
                raise
        return {}

    def _is_cancelled(self, thread: str) -> bool:
        """A run that a tool has started is cancelled with the run of that tool."""
        if within_cancelled_run():
            cancel_thread(self._store, thread)
        return is_cancelled(self._store, thread)

    def _begin(self, request: RunRequest, config: RunnableConfig, held: ExitStack) -> GraphInput | Run:
        """Check the request and take the thread's lease, which stays on `held`. Returns the run if nothing is to do."""
        deps = configured(config, DEPS)
        # A decision on a hosted thread runs nothing here.
        if not (isinstance(request, Decide) and approval_of(self.agent.gate, request.approval).hosted):
            deps = self.agent.gate.require_deps(deps)
        match request:
            case NewMessage(thread, input):
                return self._begin_message(thread, input, held)
            case Resume(thread):
                self._check_agent(self._store.threads.get(as_name("thread", thread)))
                self._take_over(held, thread)
                if is_cancelled(self._store, thread):
                    self._store.threads.update(thread, status="running")
                return self._continue(thread, held, restart=True)
            case Decide():
                approval = self._record(request, deps)
                if approval.hosted:
                    return read_hosted(self._store, approval.thread, self.agent.name)
                hint = "The decision is on record. Resume the thread when that run has ended."
                self._acquire_lease(held, approval.thread, LEASE_TIMEOUT, hint)
                return self._continue(approval.thread, held, restart=False)

    def _begin_message(self, thread: str, input: Input, held: ExitStack) -> GraphInput:
        store = self._store
        if choice := input.get("tool_choice"):  # this may start an MCP server
            parse_tool_choice(choice, self.agent.current().gate.tools)
        self._take_over(held, thread)
        if known := store.threads.find(thread):
            self._check_agent(known)
            if input.setdefault("user", known.user) != known.user:
                raise WrongUser(f"Thread {thread} belongs to another user. Start a new thread.")
            self._check_free(thread)
            if len(input["messages"]) > 1:
                saved = self._checkpoints.state(thread)[0]
                restore_type(saved.get("turn", {}).get("output"))
                input["messages"] = new_messages(input["messages"], saved.get("messages", []))
            if known.status != "done":
                self._record_stop(known)
            if known.status == CANCELLED:
                store.threads.update(thread, status="running")
            change: Callable[[], object] = partial(self._mark_running, thread, keep_setup=False)
        else:
            title = clip(" ".join(input["messages"][0].text[:200].split()), 80)
            new = Thread(thread, self.agent.name, input.get("user"), title, self.setup, "running", time.time())
            change = partial(store.threads.add, new)
        held.enter_context(self._checkpoints.with_next_checkpoint(thread, change))
        return GraphInput(thread, input)

    def _record_stop(self, thread: Thread) -> None:
        if (run := read_run(self._store, thread.id)).error and run.messages:
            error = "The run was stopped." if run.error == STILL_RUNNING else run.error  # the lease is now ours
            record_stop(self._store, thread.id, Stop(str(run.messages[-1].id), run.status, error, thread.updated))

    def _record(self, request: Decide, deps: Any) -> Approval:
        approval, gate = approval_of(self.agent.gate, request.approval), self.agent.gate
        try:
            approval.require_open()
            decision, gate, context = read_decision(request.answer, approval, request.patch), gate.current(), None
            if decision.edited_action and not approval.hosted:
                saved = self._checkpoints.without_messages(approval.thread)[0].get("context") or {}
                context = HookContext(gate=gate, tool_context=Context(approval.user, saved, approval.thread, deps=deps))
            record_decisions(gate, [(approval, decision)], context)
        except AlreadyDecided:
            if not (request.from_callback and self._store.approvals.get(approval.id).closed_by_itself):
                raise
        return approval

    def _take_over(self, held: ExitStack, thread: str) -> None:
        """Take the thread's lease. A run that has been cancelled is waited for, since it is about to give it back."""
        try:
            self._acquire_lease(held, thread)
        except ThreadBusy:
            if not is_cancelled(self._store, thread):
                raise
            self._acquire_lease(held, thread, LEASE_TIMEOUT)

    def _mark_running(self, thread: str, *, keep_setup: bool) -> bool:
        """Returns False if the thread has just been cancelled."""
        return self._store.threads.update_unless_cancelled(
            thread, status="running", **({} if keep_setup else {"setup": self.setup})
        )

    def _acquire_lease(self, held: ExitStack, thread: str, timeout: float = 0, hint: str = "") -> None:
        """Take the thread's lease, first waiting for any stream that the caller has abandoned on it."""
        database = self._store.database
        key = (database if database.location == MEMORY else database.location, thread)
        wait_for_stream(key, thread, LEASE_TIMEOUT, hint)
        lease = held.enter_context(ExitStack())
        with ExitStack() as taking:
            taking.enter_context(self._store.leases.hold(thread, timeout=timeout, hint=hint))
            lease.enter_context(holding(key))  # outlasts the lease, so whoever waits for it finds the lease free
            lease.push(taking.pop_all())

    def _continue(self, thread: str, held: ExitStack, *, restart: bool) -> GraphInput | Run:
        """Continue the thread unless an approval is open. `restart` also continues one that failed or hit a limit."""
        if run := self._waiting.read(thread):
            return self._release(run, held)
        may_run_ahead = any(tool.independent for tool in self.agent.gate.tools.values())
        if self._store.approvals.blocking(thread) and not may_run_ahead:
            return self._finish(thread, held, {})
        state, unfinished = self._checkpoints.without_messages(thread)
        restore_type(state.get("turn", {}).get("output"))
        if not unfinished and not (restart and state.get("status") in ("failed", "limit")):
            return self._finish(thread, held, {})
        if not self._mark_running(thread, keep_setup=not self.setup):
            return self._finish(thread, held, {})
        return GraphInput(thread, None if unfinished else Input(messages=[]))

    def _finish(self, thread: str, held: ExitStack, output: dict[str, Any]) -> GraphInput | Run:
        """Read the run, and give the lease back if it has paused or ended."""
        run = read_run(self._store, thread, saved=self._checkpoints.state(thread, output.get("messages", ())))
        if run.error == STILL_RUNNING:  # the last question was decided elsewhere just after the graph paused
            return GraphInput(thread)
        self._waiting.keep(run)
        return self._release(run, held)

    def _release(self, run: Run, held: ExitStack) -> Run:
        if not self._store.threads.update_unless_cancelled(run.thread, status=run.status):
            cancel_thread(self._store, run.thread)  # again, for any question that a running write has led to since
            run = read_run(self._store, run.thread)
        held.close()
        return run

    def _check_agent(self, thread: Thread) -> None:
        if thread.agent != self.agent.name:
            raise UsageError(f"Thread {thread.id} belongs to the agent named {thread.agent!r}. Use that agent.")

    def _check_free(self, thread: str) -> None:
        if approvals := self._store.approvals.blocking(thread):
            waiting = ", ".join(f"{approval.tool} ({approval.id})" for approval in approvals)
            raise ThreadWaiting(
                f"Thread {thread} waits for a decision on {waiting}. Approve or reject first.", approvals
            )
        if self._store.calls.has_unfinished_write(thread):
            raise ThreadBusy(
                f"Thread {thread} stopped in the middle of an action, or before an approved one. Resume it first."
            )


def _expire(scope: asyncio.Timeout, loop: asyncio.AbstractEventLoop) -> None:
    """From any thread, cancel the work within `scope`."""

    def now() -> None:
        with suppress(RuntimeError):  # it has ended
            scope.reschedule(loop.time())

    with suppress(RuntimeError):  # the loop is closed
        loop.call_soon_threadsafe(now)


def _config(step: GraphInput, config: RunnableConfig, watcher: Watcher) -> RunnableConfig:
    own: RunnableConfig = {
        **config,
        "configurable": {**config["configurable"], "thread_id": step.thread, WATCHER: watcher},
    }
    config.pop("run_id", None)  # it names one trace, and `on_approval` may lead to more
    return own
