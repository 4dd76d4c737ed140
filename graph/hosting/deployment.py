"""Running on a LangGraph or Aegra server: the loaded agents, the clock, and who owns each thread."""

import os
import sys
import time
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import convert_to_messages
from langchain_core.runnables import RunnableConfig
from langgraph.types import Command

from handrail.base.errors import SetupError, WrongUser
from handrail.base.langgraph_internals import has_parent_graph, is_resuming
from handrail.base.text import clip, well_formed
from handrail.gate.callers import Caller, account_in, may_review, name_of, server_run
from handrail.graph.config import AgentConfig
from handrail.graph.nodes.new_turn import ANOTHER_USER
from handrail.store import Store
from handrail.store.threads import Thread

agents: dict[str, AgentConfig] = {}
"""The agents that Aegra has loaded into this process, by name."""
thread_setup: dict[str, Any] = {}
"""Saved with each new thread. `handrail.server` puts its address here."""
_clock_skew = 0.0


def now() -> float:
    """Return the time on the store's clock, which timestamps approvals, without a query."""
    return time.time() + _clock_skew


def set_clock(store: Store) -> float:
    """Measure the clock skew, beyond what the query's own duration explains, and return the store's time."""
    global _clock_skew
    before, store_time, after = time.time(), store.now(), time.time()
    _clock_skew = store_time - min(max(store_time, before), after)
    return store_time


def on_aegra() -> bool:
    return "aegra_api.main" in sys.modules


def register(agent: AgentConfig) -> None:
    """Register an agent on a server with several workers. Raises `SetupError` unless they share its store."""
    if not on_aegra() and os.environ.get("LANGGRAPH_RUNTIME_EDITION") != "postgres":
        return
    location = agent.gate.store.database.location
    if not agent.gate.store.database.shared:
        raise SetupError(
            f"The agent {agent.name!r} keeps its approvals in {location}, which the server's workers do not share, "
            "so a yes could be spent twice. Set HANDRAIL_STORE=postgresql://…, and give the Agent no other store."
        )
    if agents.get(agent.name, agent).gate.store.database.location != location:
        raise SetupError(f"Two agents are named {agent.name!r}, with different stores. Give each a name of its own.")
    agents[agent.name] = agent


def admit(agent: AgentConfig, input: Any, config: RunnableConfig) -> Caller:
    """Record the thread and its owner. Raises `WrongUser` for another user, except a reviewer who only answers."""
    account, id = account_in(config), config.get("configurable", {}).get("thread_id")
    name = name_of(account)
    if id is None or not server_run(config):
        return Caller(name, name)
    thread = Thread(str(id), agent.name, name, _title(input), dict(thread_setup), "served", set_clock(agent.gate.store))
    owner = agent.gate.store.hosted_threads.enter(thread).user
    if owner not in (None, name) and not (may_review(account) and _only_answers(input, config)):
        raise WrongUser(ANOTHER_USER)
    return Caller(name, owner or name)


def record_status(agent: AgentConfig, thread: str, state: Mapping[str, Any]) -> None:
    """Copy the thread's status to the store, since `handrail log` cannot read the server's checkpoints."""
    status = state.get("status") if state.get("status") in ("running", "waiting", "done", "limit") else "failed"
    agent.gate.store.hosted_threads.update(thread, status=status, setup=thread_setup | {"error": state.get("error")})


def _only_answers(input: Any, config: RunnableConfig) -> bool:
    if has_parent_graph(config):  # a parent passes its state in again, which a resuming subgraph ignores
        return is_resuming(config)
    return input is None or (isinstance(input, Command) and not input.update and not input.goto)


def _title(input: Any) -> str:
    try:
        given = input["messages"]
        messages = convert_to_messages(given if isinstance(given, list) else [given])
        return well_formed(clip(next(message.text for message in messages if message.type == "human"), 200))
    except Exception:  # the graph says what is wrong with the input
        return ""
