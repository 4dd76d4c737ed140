"""Finds the store, thread or approval that a command refers to, and the agent that `-a` names."""

import importlib
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from handrail.base.errors import HandrailError, NotFound, UsageError, choices
from handrail.base.secrets import describe
from handrail.cli.display.terminal import say

if TYPE_CHECKING:
    from handrail.agent import Agent
    from handrail.gate.config import GateConfig
    from handrail.inbox import Inbox
    from handrail.runner import Runner
    from handrail.store import Store
    from handrail.store.approvals import Approval
    from handrail.tools.definition.tool import AnyTool


@cache
def load_inbox(spec: str) -> "Inbox[Any]":
    """Import the `Agent` or `Gate` that `-a` names. Nothing else imports code from the working folder."""
    from handrail.inbox import Inbox

    where, _, name = spec.rpartition(":")
    if not where or not name:
        raise UsageError(f"-a takes module:name, such as shop:agent, not {spec!r}.")
    folder, module_name = (Path(where).parent, Path(where).stem) if where.endswith(".py") else (Path(), where)
    sys.path.insert(0, str(folder.absolute()))
    try:
        with redirect_stdout(sys.stderr):
            module = importlib.import_module(module_name)
    except HandrailError:
        raise
    except Exception as error:
        raise UsageError(f"{where} cannot be imported from {folder.absolute()}: {describe(error)}") from error
    found = {key: value for key, value in vars(module).items() if isinstance(value, Inbox)}
    if name not in found:
        raise UsageError(f"{where} has no Agent or Gate named {name!r}. It has: {choices(name, found)}.")
    return found[name]


def load_agent(spec: str) -> "Agent":
    """As `load_inbox`, for a command that needs a model."""
    from handrail.agent import Agent

    if not isinstance(agent := load_inbox(spec), Agent):
        raise UsageError(f"{spec} is a Gate, which has no model. This command needs an Agent.")
    return agent


def name_of(spec: str | None) -> str | None:
    """Return the name that scopes a listing. Without `-a` it is None, which stands for every agent."""
    return load_inbox(spec).name if spec else None


def config_of(inbox: "Inbox[Any]") -> "GateConfig":
    return inbox._gate


def runner_of(agent: "Agent") -> "Runner":
    return agent._runner


def tools_of(inbox: "Inbox[Any]") -> "Mapping[str, AnyTool]":
    """Return the tools by name, without the one that searches for tools. This starts the MCP servers."""
    from handrail.graph.request.tool_selection.catalogue import without_search

    return without_search(inbox._current().tools)


def available_tools(spec: str | None) -> "Mapping[str, AnyTool]":
    """Return the tools of the named agent, or else of the built-in one. This starts the MCP servers."""
    from handrail.tools import builtin
    from handrail.tools.mcp import mcp_servers

    if spec:
        return tools_of(load_inbox(spec))
    own = {tool.name: tool for tool in builtin()}
    if not (servers := mcp_servers()):
        return own
    from handrail.gate.toolset import joined, listings_of

    return joined(own, servers, listings_of(servers))


@cache
def main_store() -> "Store":
    from handrail.base.settings import Settings
    from handrail.store import Store

    return Store(Settings.load().store)


def link(store: "Store") -> None:
    """Record an agent's own store in the main one, so that later commands find it without `-a`."""
    from handrail.base.settings import MEMORY

    main = main_store()
    if store.database.location in (MEMORY, main.database.location):
        return
    if store.database.shared:  # its password must not be written down
        say(f"This agent's store is {store.database.location}. Later commands need -a, or that URL in HANDRAIL_STORE.")
    else:
        main.link(store)


def stores(agent: str | None) -> "list[Store]":
    """Return the named agent's store, or else the main store and those linked to it."""
    return [config_of(load_inbox(agent)).store] if agent else [main_store(), *main_store().linked()]


def store_of_thread(thread: str, agent: str | None) -> "Store":
    candidates = stores(agent)
    return next((store for store in candidates if _has_thread(store, thread)), candidates[0])


def require_thread(thread: str, agent: str | None) -> "Store":
    """Return the store that has the thread. Raises `NotFound` if none has."""
    if not _has_thread(store := store_of_thread(thread, agent), thread):
        raise _not_found(f"thread {thread!r}", agent, "`handrail log` lists the latest.")
    return store


def _has_thread(store: "Store", thread: str) -> bool:
    """Also look for calls: under another checkpointer, a compiled `Agent` stores nothing else."""
    return bool(store.threads.find(thread) or store.hosted_threads.find(thread) or store.calls.of_thread(thread))


def find_approval(id: str, agent: str | None) -> "tuple[Store, Approval]":
    for store in stores(agent):
        if approval := store.approvals.find(id):
            return store, approval
    raise _not_found(f"approval {id!r}", agent, "`handrail pending` lists the open ones.")


def _not_found(what: str, agent: str | None, hint: str) -> NotFound:
    searched = " or ".join(store.database.location for store in stores(agent))
    other = (
        "name its agent with -a module:name" if agent else "set HANDRAIL_STORE, or name its agent with -a module:name"
    )
    return NotFound(f"There is no {what} in the store {searched}. {hint} For another store, {other}.")
