"""Fills the parameters that LangGraph's `ToolNode` fills, so that the model is never offered them."""

import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Union, get_args, get_origin

from handrail.base.errors import ToolError

MISSING: Any = object()
"""Returned by a filler that has no value, so that the parameter's default is used."""


@dataclass(frozen=True)
class Injected:
    """What the graph can give one call."""

    config: Any
    state: Any
    call_id: str | None
    langchain_tools: Callable[[], list[Any]]

    def runtime(self) -> Any:
        from langgraph.prebuilt import ToolRuntime

        from handrail.base.langgraph_internals import runtime_of

        graph = runtime_of(self.config)
        shared = {
            name: getattr(graph, name)
            for name in ("context", "store", "stream_writer", "execution_info", "server_info")
        }
        return ToolRuntime(
            self.state, config=self.config, tool_call_id=self.call_id, tools=self.langchain_tools(), **shared
        )


Filler = Callable[[Injected], Any]


def unfilled(injected: Injected) -> Any:
    """The filler of a plain `InjectedToolArg`, whose value only the developer can give."""
    return MISSING


def filler_for(annotation: Any) -> Filler | None:
    """Return how to fill a parameter with this annotation, or None if it is the model's to give."""
    for part in annotation_parts(annotation):
        kind = part if isinstance(part, type) else type(part)
        if kind is Injected:
            return lambda injected: injected
        if _is_subclass(kind, "langchain_core.runnables.config", "RunnableConfig"):
            return lambda injected: injected.config
        if _is_subclass(kind, "langchain_core.tools.base", "InjectedToolCallId"):
            return lambda injected: injected.call_id
        if _is_subclass(kind, "langgraph.prebuilt.tool_node", "ToolRuntime"):
            return Injected.runtime
        if _is_subclass(kind, "langgraph.prebuilt.tool_node", "InjectedStore"):
            return lambda injected: MISSING if (store := injected.runtime().store) is None else store
        if _is_subclass(kind, "langgraph.prebuilt.tool_node", "InjectedState"):
            return partial(_from_state, getattr(part, "field", None))
        if _is_subclass(kind, "langchain_core.tools.base", "InjectedToolArg"):
            return unfilled
    return None


def fill(fillers: Mapping[str, Filler], injected: Injected, is_required: Callable[[str], bool]) -> dict[str, Any]:
    values = {name: filler(injected) for name, filler in fillers.items()}
    for name in (name for name, value in values.items() if value is MISSING and is_required(name)):
        raise ToolError(f"The graph has no value to inject for {name}. Only the developer can change that.")
    return {name: value for name, value in values.items() if value is not MISSING}


def annotation_parts(annotation: Any) -> Iterator[Any]:
    """Yield the types and the markers in an annotation."""
    if get_origin(annotation) in (Annotated, Union):
        for argument in reversed(get_args(annotation)):
            yield from annotation_parts(argument)
    else:
        yield get_origin(annotation) or annotation


def _is_subclass(kind: type, module: str, name: str) -> bool:
    """Check a base class without importing it. If its module is not loaded, no annotation can come from it."""
    return getattr(sys.modules.get(module), name, None) in kind.__mro__


def _from_state(field: str | None, injected: Injected) -> Any:
    state = {"messages": injected.state} if isinstance(injected.state, list) else injected.state
    if field is None:
        return state
    return state.get(field, MISSING) if isinstance(state, Mapping) else getattr(state, field, MISSING)
