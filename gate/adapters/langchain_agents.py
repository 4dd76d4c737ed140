"""What the middleware reads of `create_agent` beyond its public API. Where a part is missing, it does without."""

from collections.abc import Mapping
from typing import Any

from langchain_core.messages import ToolCall
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest, ToolNode

from handrail.base.langgraph_loop import GraphRun

_EDITS = "hitl_edited_tool_calls"
"""Where `HumanInTheLoopMiddleware` keeps a person's edits. It applies one only as the call passes through it."""


def as_edited(call: ToolCall, state: Any) -> ToolCall:
    """Return the call as a person has left it in `HumanInTheLoopMiddleware`."""
    edit = _edits(state).get(call["id"])
    return {**call, "name": edit["name"], "args": edit["args"]} if edit else call


def with_args(request: ToolCallRequest, args: dict[str, Any]) -> ToolCallRequest:
    """Give a request its final arguments, also in an edit that `HumanInTheLoopMiddleware` has yet to apply."""
    call, edits = request.tool_call, _edits(request.state)
    if call["id"] in edits:
        final = {call["id"]: {"name": call["name"], "args": args}}
        request = request.override(state={**request.state, _EDITS: {**edits, **final}})
    return request.override(tool_call={**call, "args": args})


def registered_tools(config: RunnableConfig) -> list[BaseTool] | None:
    """Return all tools that the running agent was built with. A model request may hold only some of them."""
    run = GraphRun.of(config)
    node = getattr(run.loop.nodes.get("tools"), "bound", None) if run else None
    return list(node.tools_by_name.values()) if isinstance(node, ToolNode) else None


def _edits(state: Any) -> Mapping[str | None, Any]:
    return (state.get(_EDITS) if isinstance(state, Mapping) else None) or {}
