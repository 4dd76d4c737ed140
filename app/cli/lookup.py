"""Finds the store, thread or approval that a command means, and the agent that a user names."""

import importlib
import sys
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from handrail.base.errors import HandrailError, UsageError, choices
from handrail.base.secrets import describe
from handrail.base.settings import MEMORY, Settings
from handrail.cli.display.terminal import say
from handrail.store import Store
from handrail.store.approvals import Approval

if TYPE_CHECKING:
    from handrail.agent import Agent
    from handrail.runner import Runner


@cache
def load_agent(spec: str) -> "Agent":
    """`module:name` or `path/to/file.py:name`. Only here does code come from the working folder."""
    from handrail.agent import Agent

    where, _, name = spec.rpartition(":")
    if not where or not name:
        raise UsageError(f"-a takes module:agent, such as shop:agent, not {spec!r}.")
    folder, module_name = (Path(where).parent, Path(where).stem) if where.endswith(".py") else (Path(), where)
    sys.path.insert(0, str(folder.absolute()))
    try:
        with redirect_stdout(sys.stderr):
            module = importlib.import_module(module_name)
    except HandrailError:
        raise
    except Exception as error:
        raise UsageError(f"{where} cannot be imported from {folder.absolute()}: {describe(error)}") from error
    agents = {key: value for key, value in vars(module).items() if isinstance(value, Agent)}
    if name not in agents:
        raise UsageError(f"{where} has no Agent named {name!r}. Its agents: {choices(name, agents)}.")
    return agents[name]


def runner_of(agent: "Agent") -> "Runner":
    return agent._runner


@cache
def main_store() -> Store:
    return Store(Settings.load().store)


def link(store: Store) -> None:
    """Note an agent's own store in the main one, so that later commands find it without `-a`."""
    main = main_store()
    if store.database.location in (MEMORY, main.database.location):
        return
    if store.database.shared:  # its password must not be written down
        say(f"This agent's store is {store.database.location}. Later commands need -a, or that URL in HANDRAIL_STORE.")
    else:
        main.link(store)


def stores(agent: str | None) -> list[Store]:
    """The named agent's store; or the one from settings, and those of the agents that were run with `-a`."""
    return [runner_of(load_agent(agent)).agent.gate.store] if agent else [main_store(), *main_store().linked()]


def store_of_thread(thread: str, agent: str | None) -> Store:
    candidates = stores(agent)
    return next(
        (store for store in candidates if store.threads.find(thread) or store.served.find(thread)), candidates[0]
    )


def find_approval(id: str, agent: str | None) -> tuple[Store, Approval]:
    candidates = stores(agent)
    store = next((store for store in candidates if store.approvals.find(id)), candidates[0])
    return store, store.approvals.get(id)
