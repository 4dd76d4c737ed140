"""What a run on a server settles before its first step: whose thread it is, and that all workers see its claims."""

import os
import sys
import time
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import convert_to_messages
from langchain_core.runnables import RunnableConfig
from langgraph._internal._constants import CONFIG_KEY_READ, CONFIG_KEY_RESUMING
from langgraph.types import Command

from handrail.base.errors import SetupError, WrongUser
from handrail.base.text import clip, well_formed
from handrail.gate.callers import Caller, may_review, name_of
from handrail.graph.config import Kit
from handrail.graph.node import server_run
from handrail.graph.nodes.new_turn import ANOTHER_USER
from handrail.store import Store
from handrail.store.threads import Thread

served: dict[str, Kit] = {}
"""The agents that Aegra has loaded into this process, by name."""
about: dict[str, Any] = {}
"""What is noted with each new thread. `handrail.server` puts its address here."""
_skew = 0.0


def now() -> float:
    """The time by the store's clock, which dates the questions, without asking the store."""
    return time.time() + _skew


def set_clock(store: Store) -> float:
    """Returns the store's time. Only a difference that the query's own duration cannot explain counts."""
    global _skew
    before, theirs, after = time.time(), store.now(), time.time()
    _skew = theirs - min(max(theirs, before), after)
    return theirs


def on_aegra() -> bool:
    return "aegra_api.main" in sys.modules


def register(kit: Kit) -> None:
    """Raises `SetupError` on a server with several workers, unless they would share the agent's store."""
    if not on_aegra() and os.environ.get("LANGGRAPH_RUNTIME_EDITION") != "postgres":
        return
    location = kit.store.database.location
    if not kit.store.database.shared:
        raise SetupError(
            f"The agent {kit.name!r} keeps its approvals in {location}, which the server's workers do not share, "
            "so a yes could be spent twice. Set HANDRAIL_STORE=postgresql://…, and give the Agent no other store."
        )
    if served.get(kit.name, kit).store.database.location != location:
        raise SetupError(f"Two agents are named {kit.name!r}, with different stores. Give each a name of its own.")
    served[kit.name] = kit


def is_nested(config: RunnableConfig) -> bool:
    """Whether a parent graph is calling. A client can send a `checkpoint_ns`, but not a function."""
    return callable(config.get("configurable", {}).get(CONFIG_KEY_READ))


def account_in(config: RunnableConfig) -> Any:
    """The server's user object. The server overwrites whatever a client sends under this key."""
    return config.get("configurable", {}).get("langgraph_auth_user")


def admit(kit: Kit, input: Any, config: RunnableConfig) -> Caller:
    """Put a server's thread on record. Raises `WrongUser` if it is another's, unless a reviewer is answering."""
    account, id = account_in(config), config.get("configurable", {}).get("thread_id")
    name = name_of(account)
    if id is None or not server_run(config):
        return Caller(name, name)
    thread = Thread(str(id), kit.name, name, _title(input), dict(about), "served", set_clock(kit.store))
    owner = kit.store.served.enter(thread).user
    if owner not in (None, name) and not (may_review(account) and _only_answers(input, config)):
        raise WrongUser(ANOTHER_USER)
    return Caller(name, owner or name)


def note_status(kit: Kit, thread: str, state: Mapping[str, Any]) -> None:
    """For `handrail log`, which cannot read the server's checkpoints."""
    status = state.get("status") if state.get("status") in ("running", "waiting", "done", "limit") else "failed"
    kit.store.served.update(thread, status=status, setup=about | {"error": state.get("error")})


def _only_answers(input: Any, config: RunnableConfig) -> bool:
    if is_nested(config):  # a parent hands its state in again, which a subgraph that goes on ignores
        return bool(config["configurable"].get(CONFIG_KEY_RESUMING))
    return input is None or (isinstance(input, Command) and not input.update and not input.goto)


def _title(input: Any) -> str:
    try:
        given = input["messages"]
        messages = convert_to_messages(given if isinstance(given, list) else [given])
        return well_formed(clip(next(message.text for message in messages if message.type == "human"), 200))
    except Exception:  # the graph says what is wrong with the input
        return ""
