"""Checks what an `Agent` or a `Gate` is given, so that a mistake shows when it is made."""

import inspect
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cache
from typing import Any

from langchain_core.tools import BaseTool
from langgraph.store.base import BaseStore

from handrail.base.durations import seconds_in
from handrail.base.errors import SetupError
from handrail.base.settings import Settings, locate_store
from handrail.gate.callback import OnApproval
from handrail.gate.config import GateConfig
from handrail.gate.policy.approvers import Roles, check_roles
from handrail.gate.policy.permissions import Permission, as_permission
from handrail.gate.toolset import Toolset, ToolSources
from handrail.graph.budget import Budget
from handrail.graph.config import AgentConfig, Prompt, with_tools
from handrail.graph.events import Event
from handrail.graph.request.tool_selection.catalogue import MaxTools, with_search
from handrail.models.client import ModelClient
from handrail.models.request import Chat
from handrail.prompts import render
from handrail.store import Store
from handrail.tools.definition.annotations import signature_of
from handrail.tools.definition.decorator import tool
from handrail.tools.definition.source import ToolSource
from handrail.tools.definition.tool import AnyTool, Tool

ToolLike = AnyTool | ToolSource | BaseTool | Callable[..., Any]


@dataclass(frozen=True)
class AgentOptions:
    model: str | Chat | None
    tools: tuple[ToolLike, ...]
    prompt: Prompt | None
    store: str | os.PathLike[str] | Store | None
    allow: tuple[str | Permission, ...]
    max_steps: int
    retries: int
    max_result: int
    context_window: int | None
    name: str
    on_event: Callable[[Event], object] | None
    on_approval: OnApproval | None
    expire_after: float | str | timedelta | None
    max_tools: MaxTools
    roles: Roles | None
    deps: Any
    memory: BaseStore | None
    budget: Budget | None

    def agent_config(self) -> AgentConfig:
        for name, minimum in {"max_steps": 1, "retries": 0, "max_result": 1}.items():
            if type(getattr(self, name)) is not int or getattr(self, name) < minimum:
                raise SetupError(f"{name} must be a whole number, {minimum} or more.")
        if self.context_window is not None and (type(self.context_window) is not int or self.context_window < 1):
            raise SetupError("context_window must be a whole number of tokens, or None.")
        if self.max_tools not in (None, "auto") and (type(self.max_tools) is not int or self.max_tools < 1):
            raise SetupError('max_tools must be a whole number, 1 or more; "auto"; or None, to send all tools.')
        if not (isinstance(self.prompt, str | None) or _takes_one_argument(self.prompt)):
            raise SetupError("prompt must be text, or a function that takes the Context and returns text.")
        if not isinstance(self.memory, BaseStore | None):
            raise SetupError("memory takes a LangGraph store, such as langgraph.store.memory.InMemoryStore().")
        if not isinstance(self.budget, Budget | None):
            raise SetupError("budget takes a Budget, as in Budget(tokens=200_000, usd=1).")
        if inspect.iscoroutinefunction(self.on_event):
            raise SetupError("on_event takes a sync function. For async events, use astream.")
        gate = gate_config(
            self.tools, self.store, self.allow, self.name, self.expire_after, self.on_approval, self.roles, self.deps
        )
        model, window = self.model, self.context_window
        if model is None:
            gate.expire_after()
            model, window = (settings := Settings.load()).model, window or settings.context_window
        offered = with_search(gate.tools, self.max_tools)
        return AgentConfig(
            gate=replace(gate, toolset=Toolset(offered, gate.toolset.allow), max_result=self.max_result),
            model=with_tools(ModelClient(model, window), offered),
            prompt=render("system") if self.prompt is None else self.prompt,
            max_steps=self.max_steps,
            retries=self.retries,
            max_tools=self.max_tools,
            memory=self.memory,
            budget=self.budget,
        )


def gate_config(
    tools: Sequence[ToolLike],
    store: str | os.PathLike[str] | Store | None,
    allow: Sequence[str | Permission],
    name: str,
    expire_after: float | str | timedelta | None,
    on_approval: OnApproval | None,
    roles: Roles | None,
    deps: Any,
) -> GateConfig:
    """Check the options that `Agent` and `Gate` have in common."""
    if not (isinstance(name, str) and name):
        raise SetupError("name must be text, and not empty.")
    if on_approval is not None and not callable(on_approval):
        raise SetupError("on_approval takes a function of the approval.")
    sources = list(dict.fromkeys(entry for entry in tools if isinstance(entry, ToolSource)))
    own = _by_name(entry for entry in tools if not isinstance(entry, ToolSource))
    check_roles(roles, own.values())
    toolset = Toolset(own, [as_permission(entry, own, unlisted=None if sources else ()) for entry in allow])
    lifetime = cache(lambda: _lifetime(Settings.load().expire_after if expire_after is None else expire_after))
    if expire_after is not None or not store:  # otherwise no settings are read: a server may be on its event loop
        lifetime()
    store = store or Settings.load().store
    return GateConfig(
        name=name,
        store=store if isinstance(store, Store) else Store(locate_store(store)),
        toolset=toolset,
        expire_after=lifetime,
        roles=roles,
        deps=deps,
        sources=ToolSources(toolset, sources) if sources else None,
    )


def as_tuple(name: str, values: Any) -> tuple[Any, ...]:
    if isinstance(values, str | BaseTool) or not isinstance(values, Iterable):
        raise SetupError(f"{name} takes a list: {name}=[{values!r:.60}].")
    return tuple(values)


def _by_name(given: Iterable[AnyTool | BaseTool | Callable[..., Any]]) -> dict[str, AnyTool]:
    tools: dict[str, AnyTool] = {}
    for entry in given:
        if isinstance(entry, list | tuple):
            raise SetupError("tools holds a list inside the list. Unpack it: tools=[*builtin(), my_tool].")
        declared = entry if isinstance(entry, Tool) else tool(entry)
        if declared.name in tools:
            raise SetupError(f"Two tools are named {declared.name}. Rename one: tool(function, name=…).")
        tools[declared.name] = declared.ready()
    return tools


def _takes_one_argument(function: Any) -> bool:
    try:
        signature_of(function).bind(None)
    except TypeError, ValueError:
        return False
    return True


def _lifetime(expire_after: object) -> float | None:
    return None if expire_after is None else seconds_in(expire_after, "expire_after")
