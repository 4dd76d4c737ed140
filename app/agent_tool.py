"""`Agent.as_tool`: an agent as a tool of another."""

from dataclasses import replace
from typing import Any

from handrail.base.errors import ToolError, UsageError
from handrail.gate.context import GateContext
from handrail.gate.execution import calling_context
from handrail.graph.config import AgentConfig
from handrail.graph.hosting.subagent import Subagent
from handrail.prompts import render
from handrail.tools.definition.binding import Binding
from handrail.tools.definition.decorator import tool
from handrail.tools.definition.tool import AnyTool


def agent_tool(agent: AgentConfig, name: str, description: str) -> AnyTool:
    """It counts as a read, since each of its own calls is reviewed. Its answer is a model's, so vouches for nothing."""
    subagent = Subagent(agent)

    def run(task: str) -> str:
        return _answer(name, subagent.invoke(_caller(name), {"messages": [task]}))

    async def arun(task: str) -> str:
        return _answer(name, await subagent.ainvoke(_caller(name), {"messages": [task]}))

    task = {"type": "string", "minLength": 1, "description": render("subagent/task")}
    parameters = {"type": "object", "properties": {"task": task}, "required": ["task"]}
    schema = {"name": name, "description": description, "parameters": parameters}
    declared = tool(run, schema=schema, description=description, risk="read", neutral=True)
    declared.run.needs_deps = agent.gate.deps is None and bool(agent.gate.tools_with_deps)  # it takes its caller's
    return replace(declared, arun=Binding(arun, name, {}), timeout=float("inf"), subagent=subagent.gate_within)


def _caller(name: str) -> GateContext:
    if (caller := calling_context.get()) is None:
        raise UsageError(f"{name} is an agent, and only runs as a tool of an Agent or a Gate. Call its run() instead.")
    return caller


def _answer(name: str, state: dict[str, Any]) -> str:
    if state["status"] != "done":
        raise ToolError(render("subagent/unfinished", name=name, error=state.get("error")))
    return str(state["messages"][-1].text)
