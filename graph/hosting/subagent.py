"""Runs an agent inside a call of another. Its conversation is its own, but its calls belong to the outer thread.

So its questions stand in the outer inbox, its writes in the outer record, and both share what they have read.
"""

from dataclasses import replace
from functools import partial
from typing import Any
from uuid import uuid4

from langchain_core.messages import convert_to_messages
from langchain_core.runnables import RunnableConfig

from handrail.base.background import off_loop
from handrail.base.errors import SetupError
from handrail.base.langgraph_internals import detached, with_runtime
from handrail.base.memo import Memo
from handrail.base.notes import is_request, origin_of, stamp
from handrail.base.runnable_config import without_inherited_config
from handrail.base.settings import MEMORY
from handrail.gate.config import GateConfig
from handrail.gate.context import PARENT, GateContext
from handrail.gate.subagents import SubagentPaused
from handrail.graph.config import AgentConfig
from handrail.graph.events import WATCHER, Watcher
from handrail.graph.wiring import Graph, build
from handrail.models.relay import without_listeners
from handrail.store import Store
from handrail.store.checkpoints import Checkpoints
from handrail.store.deleting import subagent_thread


class Subagent:
    def __init__(self, agent: AgentConfig) -> None:
        self._agent = agent
        self._graphs: Memo[dict[tuple[object, ...], tuple[Graph, Checkpoints]]] = Memo()

    def gate_within(self, outer: GateConfig) -> GateConfig:
        """Return the agent's tools and rules, under the outer gate's name and on its store."""
        own = self._agent.gate
        if any(tool.cap for tool in own.tools.values()) and not _is_same(own.store, outer.store):
            raise SetupError(f"{own.name} has a tool with a cap, which is counted in one store. Give both agents that.")
        return replace(
            own,
            name=outer.name,
            store=outer.store,
            subagent=own.name,
            roles=outer.roles if own.roles is None else own.roles,
            expire_after=lambda: own.expire_after() or outer.expire_after(),
        )

    def invoke(self, caller: GateContext, input: Any) -> dict[str, Any]:
        """Return the final state, also from an earlier attempt at the call. Raises `SubagentPaused` for a question."""
        graph, input, config = self._prepare(caller, input)
        with without_inherited_config():  # or it would be a subgraph, whose state the outer checkpointer has to hold
            return _unless_paused(graph.invoke(input, config, durability="sync"))

    async def ainvoke(self, caller: GateContext, input: Any) -> dict[str, Any]:
        graph, input, config = await off_loop(partial(self._prepare, caller, input))
        with without_inherited_config():
            return _unless_paused(await graph.ainvoke(input, config, durability="sync"))

    def _prepare(self, caller: GateContext, input: Any) -> tuple[Graph, Any, RunnableConfig]:
        assert caller.running
        own = self._agent.gate
        if own.roles not in (None, caller.gate.roles) and not caller.gate.tools[caller.running.tool].subagent:
            raise SetupError(
                f"{own.name} runs inside a tool, so its questions are decided with the outer agent's roles. "
                "Give both agents the same roles, or use as_tool."
            )
        graph, checkpoints = self._graph(caller.gate)
        thread = subagent_thread(caller.thread, caller.running.id, next(caller.subagent_runs))
        values = {"thread_id": thread, PARENT: caller, WATCHER: Watcher(stop=caller.stop)}
        config = detached(without_listeners(caller.config), values)
        if self._agent.memory is not None:  # otherwise it has its caller's
            config = with_runtime(config, store=self._agent.memory)
        config.pop("recursion_limit", None)  # the agent's own follows from its `max_steps`
        if checkpoints.without_messages(thread)[0]:
            return graph, None, config
        given = input["messages"]
        messages = convert_to_messages(given if isinstance(given, list) else [given])
        # A model or a tool wrote the task, so nothing in it counts as typed by the user.
        messages = [
            message.model_copy(update={"id": uuid4().hex, "response_metadata": stamp("delegated")})
            if is_request(message) and origin_of(message) == "user"
            else message
            for message in messages
        ]
        return graph, {**input, "messages": messages, "user": caller.user}, config

    def _graph(self, outer: GateConfig) -> tuple[Graph, Checkpoints]:
        graphs = self._graphs.get(outer.store) or self._graphs.put(outer.store, {})
        if (key := (outer.name, id(outer.roles), outer.expire_after)) not in graphs:
            agent = replace(self._agent, gate=self.gate_within(outer), _by_toolset=Memo())
            checkpoints = Checkpoints(outer.store.database)
            graphs[key] = build(agent, checkpoints), checkpoints
        return graphs[key]


def _is_same(own: Store, outer: Store) -> bool:
    return own.database.location in (MEMORY, outer.database.location)


def _unless_paused(state: dict[str, Any]) -> dict[str, Any]:
    if "__interrupt__" in state:
        raise SubagentPaused
    return state
