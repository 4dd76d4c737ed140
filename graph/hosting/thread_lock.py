"""Locks the threads of a compiled graph, so that one run at a time works on each, as under `Agent`.

A checkpointer treats concurrent runs as two branches and keeps the later one, so the other's message would be lost.
"""

import asyncio
import logging
import os
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, aclosing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import ensure_config, merge_configs
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command

from handrail.base.background import off_loop
from handrail.base.langgraph_internals import checkpointer_of, configured, constructor_arguments, has_parent_graph
from handrail.base.langgraph_loop import GraphRun
from handrail.base.secrets import describe
from handrail.gate.adapters.run_lease import hold_for_run
from handrail.gate.callers import CALLER, account_in, caller_of, server_run
from handrail.gate.context import GateContext
from handrail.gate.execution import calling_context
from handrail.graph.config import AgentConfig
from handrail.graph.hosting import aegra, deployment
from handrail.graph.hosting.subagent import Subagent
from handrail.graph.state import Input, Output, State
from handrail.graph.wiring import Graph

QUEUE_SECONDS = 900.0
"""How long a run waits for the lock on a server, whose clients expect a queue."""

_paused: dict[tuple[object, str, str], ExitStack] = {}
"""The leases of streams that are suspended at a `yield`, by reader, thread and scope."""


def with_thread_lock(graph: Graph, agent: AgentConfig) -> Graph:
    deployment.register(agent)
    if deployment.on_aegra():
        aegra.check_authentication()
        aegra.timestamp_runs()
    return _LockingGraph(**constructor_arguments(graph), agent=agent)


class _LockingGraph(CompiledStateGraph[State, Any, Input, Output]):
    """`invoke`, `batch` and the event streams all go through `stream` and `astream`."""

    def __init__(self, *, agent: AgentConfig, **attributes: Any) -> None:
        super().__init__(**attributes)
        self.agent = agent
        self._subagent = Subagent(agent)

    def invoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        caller = self._calling_tool(input)
        return self._subagent.invoke(caller, input) if caller else super().invoke(input, config, **options)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        caller = self._calling_tool(input)
        return await (self._subagent.ainvoke(caller, input) if caller else super().ainvoke(input, config, **options))

    def _calling_tool(self, input: Any) -> GateContext | None:
        """Return the run whose tool is invoking this graph. With a checkpointer, or as a node, it is no sub-agent."""
        caller = calling_context.get() if self.checkpointer is None and isinstance(input, dict) else None
        direct = caller and configured(ensure_config(), "checkpoint_ns") == configured(caller.config, "checkpoint_ns")
        return caller if direct else None

    def stream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Iterator[Any]:
        run = _LockedRun(self, input, config)
        with run.held:
            run.acquire(_reader())
            for item in super().stream(run.input, run.config, **self._with_durability(options)):
                with run.paused():
                    yield item

    async def astream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> AsyncIterator[Any]:
        pauses = iter(aegra.RETRY_DELAYS)
        while True:
            run = _LockedRun(self, input, config)
            try:
                await off_loop(partial(run.acquire, _reader(), asyncio.get_running_loop()))
                if run.on_aegra:  # whatever the client has chosen, a replay needs each step saved
                    options["durability"] = "sync"
                    await run.drop_stale_input()
                items: Any = super().astream(run.input, run.config, **self._with_durability(options))
                async with aclosing(items):
                    async for item in items:
                        with run.paused():
                            yield item
                await run.record_end()
                return
            except Exception as error:
                if not (run.on_aegra and aegra.is_outage(error)) or (pause := next(pauses, None)) is None:
                    raise
                logging.getLogger("handrail").warning("The run goes on in %s s. %s", pause, describe(error))
            finally:
                await off_loop(run.held.close)
            await asyncio.sleep(pause)

    def _with_durability(self, options: dict[str, Any]) -> dict[str, Any]:
        """Default to `durability="sync"`, or a crash could keep a write but lose the message that asked for it."""
        chosen = options.get("durability") or "checkpoint_during" in options
        unset = isinstance(self.checkpointer, BaseCheckpointSaver) and not chosen
        return options | {"durability": "sync"} if unset else options


class _LockedRun:
    def __init__(self, graph: _LockingGraph, input: Any, config: RunnableConfig | None) -> None:
        merged = ensure_config(merge_configs(graph.config, config))
        self.input, self.config = input, config
        self.held = ExitStack()
        self._agent, self._checkpointer, self._merged = graph.agent, graph.checkpointer, merged
        # A subgraph's thread is its parent's, which may run several subgraphs side by side.
        thread = None if has_parent_graph(merged) else configured(merged, "thread_id")
        self._thread = "" if thread is None else str(thread)
        # Each saver in memory has its own thread "1".
        private = f" {os.getpid()} {id(graph.checkpointer)}" if isinstance(graph.checkpointer, InMemorySaver) else ""
        self._scope = f"graph {graph.agent.name}{private}"
        self._run = server_run(merged) or ""
        self._served = bool(self._run and self._thread)
        self.on_aegra = self._served and deployment.on_aegra()
        # A queued answer would reach the next interrupt, so answers queue only on Aegra, where stale ones are dropped.
        queues = self.on_aegra or (self._run and not isinstance(input, Command))
        self._timeout = QUEUE_SECONDS if queues else 0

    def acquire(self, reader: object, loop: asyncio.AbstractEventLoop | None = None) -> None:
        if self._run or account_in(self._merged):
            self._configure(**{CALLER: deployment.admit(self._agent, self.input, self._merged)})
        if not self._thread:
            self._hold_for_parent(loop)
            return
        # A caller that resumes inside its loop over a stream, or after leaving it, takes over that stream's lease.
        if earlier := _paused.pop((reader, self._thread, self._scope), None):
            earlier.close()
        self.held.enter_context(
            self._agent.gate.store.leases.hold(self._thread, self._scope, self._timeout, run=self._run)
        )
        if self._served:
            deployment.record_status(self._agent, self._thread, {"status": "running"})

    def _hold_for_parent(self, loop: asyncio.AbstractEventLoop | None) -> None:
        """Hold the thread until the outermost graph's run ends. It has read its state already, so it cannot queue."""
        parent, thread = GraphRun.of(self._merged), configured(self._merged, "thread_id")
        if parent and thread is not None and not calling_context.get():  # a tool's caller holds its own thread
            scope = f"parent {self._agent.name}"
            hold_for_run(parent.outermost, self._agent.gate.store, str(thread), scope, self._merged, loop)

    async def drop_stale_input(self) -> None:
        store, thread, run, given = self._agent.gate.store, self._thread, self._run, self.input
        config = self._configure(checkpoint_ns="")
        config["metadata"] = {**config.get("metadata", {}), "run_id": run}  # `has_begun` finds checkpoints by this
        if is_retry := await aegra.has_begun(self._checkpointer, thread, run):
            self.input = None
        elif isinstance(given, Command):
            began = await aegra.received_at(run)
            config = self._configure(**{CALLER: replace(caller_of(config), began=began)})
            self.input = await off_loop(partial(aegra.without_stale_answer, store, given, config, thread, run))
        if is_retry or self.input is not given:  # continue from the latest checkpoint: the client's would fork
            self._configure()["configurable"].pop("checkpoint_id", None)

    async def record_end(self) -> None:
        saver = checkpointer_of(self._merged) or self._checkpointer
        if self._served and isinstance(saver, BaseCheckpointSaver):
            latest = await saver.aget_tuple({"configurable": {"thread_id": self._thread, "checkpoint_ns": ""}})
            state = latest.checkpoint["channel_values"] if latest else {}
            await off_loop(partial(deployment.record_status, self._agent, self._thread, state))

    def _configure(self, **values: Any) -> RunnableConfig:
        """Change the run's own copy of its config."""
        self.config = {**(self.config or {}), "configurable": {**(self.config or {}).get("configurable", {}), **values}}
        return self.config

    @contextmanager
    def paused(self) -> Iterator[None]:
        key = (_reader(), self._thread, self._scope)
        _paused[key] = self.held
        try:
            yield
        finally:
            if _paused.get(key) is self.held:
                _paused.pop(key, None)


def _reader() -> object:
    with suppress(RuntimeError):
        if task := asyncio.current_task():
            return task
    return threading.current_thread()
