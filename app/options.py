"""Checks what an `Agent` is given, so that a mistake shows when the agent is made."""

import inspect
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from langchain_core.tools import BaseTool

from handrail.base.errors import SetupError, choices
from handrail.base.settings import Settings, locate_store
from handrail.graph.events import Event
from handrail.graph.kit import Kit
from handrail.graph.policy import Permission
from handrail.models.client import ModelClient
from handrail.models.request import Chat
from handrail.prompts import render
from handrail.store import Store
from handrail.tools.core import AnyTool, Tool
from handrail.tools.declare import tool

ToolLike = AnyTool | BaseTool | Callable[..., Any]


@dataclass(frozen=True)
class Options:
    model: str | Chat | None
    tools: tuple[ToolLike, ...]
    prompt: str | None
    store: str | os.PathLike[str] | Store | None
    allow: tuple[str | Permission, ...]
    max_steps: int
    retries: int
    max_result: int
    context_window: int | None
    name: str
    on_event: Callable[[Event], object] | None

    def kit(self) -> Kit:
        for name, least in {"max_steps": 1, "retries": 0, "max_result": 1}.items():
            if type(getattr(self, name)) is not int or getattr(self, name) < least:
                raise SetupError(f"{name} must be a whole number, {least} or more.")
        if self.context_window is not None and (type(self.context_window) is not int or self.context_window < 1):
            raise SetupError("context_window must be a whole number of tokens, or None.")
        if not isinstance(self.prompt, str | None) or not (isinstance(self.name, str) and self.name):
            raise SetupError("prompt and name must be text, and name must not be empty.")
        if inspect.iscoroutinefunction(self.on_event):
            raise SetupError("on_event takes a sync function. For async events, use astream.")
        tools = _by_name(self.tools)
        model = Settings.load().model if self.model is None else self.model
        store = self.store or Settings.load().store
        return Kit(
            name=self.name,
            model=ModelClient(model, [declared.definition for declared in tools.values()], self.context_window),
            tools=tools,
            store=store if isinstance(store, Store) else Store(locate_store(store)),
            prompt=render("system") if self.prompt is None else self.prompt,
            allow=[_permission(entry, tools) for entry in self.allow],
            max_steps=self.max_steps,
            retries=self.retries,
            max_result=self.max_result,
        )


def listed(name: str, values: Any) -> tuple[Any, ...]:
    if isinstance(values, str | BaseTool) or not isinstance(values, Iterable):
        raise SetupError(f"{name} takes a list: {name}=[{values!r:.60}].")
    return tuple(values)


def _by_name(given: Iterable[ToolLike]) -> dict[str, AnyTool]:
    tools: dict[str, AnyTool] = {}
    for entry in given:
        if isinstance(entry, list | tuple):
            raise SetupError("tools holds a list inside the list. Unpack it: tools=[*builtin(), my_tool].")
        declared = entry if isinstance(entry, Tool) else tool(entry)
        if declared.name in tools:
            raise SetupError(f"Two tools are named {declared.name}. Rename one: tool(function, name=…).")
        tools[declared.name] = declared.ready()
    return tools


def _permission(entry: object, tools: dict[str, AnyTool]) -> Permission:
    permission = Permission(entry) if isinstance(entry, str) else entry
    if not isinstance(permission, Permission):
        raise SetupError(f"allow takes names of tools, or Permission(name, argument=values), not {entry!r:.60}.")
    name = permission.tool
    if name not in tools:
        raise SetupError(f"allow names {name!r}, which is not a tool. Choose from: {choices(name, tools)}.")
    arguments = tools[name].arguments.schema.get("properties", {})
    for target in permission.targets.keys() - arguments.keys():
        raise SetupError(f"{name} has no argument {target!r}. Choose from: {choices(target, arguments)}.")
    return permission
