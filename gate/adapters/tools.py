"""Handrail's tools as LangChain sees them, and an agent's other tools as the gate sees them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, get_args

from langchain_core.tools import BaseTool

from handrail.base.errors import SetupError, choices
from handrail.base.memo import Memo
from handrail.gate.config import GateConfig
from handrail.gate.policy.permissions import Permission, as_permission
from handrail.gate.toolset import Toolset
from handrail.tools.definition.langchain import from_langchain
from handrail.tools.definition.tool import AnyTool, Risk, needs_gate

ORDER_HINT = "A middleware that adds tools at run time has to stand before the gate."
_MAX_TOOLSETS = 32
_offered: Memo["GatedTool"] = Memo()


class GatedTool(BaseTool):
    """A tool's name, description and schema, for `bind_tools` and `create_agent`. Only the gate can run it."""

    def _run(self, *args: Any, **kwargs: Any) -> Any:
        raise needs_gate(self.name)


def offered(tool: AnyTool) -> GatedTool:
    if known := _offered.get(tool):
        return known
    own = {name: getattr(tool.langchain, name) for name in ("tags", "metadata", "extras")} if tool.langchain else {}
    if tool.risk == "read":  # for `chat_model`, which sends a small model to these for a value that it lacks
        own["metadata"] = {**(own.get("metadata") or {}), "readOnlyHint": True}
    fields = {"name": tool.name, "description": tool.description, "args_schema": tool.arguments.schema, **own}
    return _offered.put(tool, GatedTool(**fields, return_direct=tool.return_direct))


def refuse_other_gates_tools(gate: GateConfig, tools: Iterable[BaseTool]) -> None:
    """A gate with servers is not checked: a server may since have dropped a tool that `gate.tools` once listed."""
    for tool in () if gate.sources else tools:
        if isinstance(tool, GatedTool) and tool.name not in gate.tools:
            raise SetupError(
                f"{tool.name} comes from the `tools` of another Gate, and only that gate can run it. "
                "An agent cannot have two gates: give the tool itself to the Gate whose middleware it has."
            )


class AgentTools:
    """Joins the gate's tools with an agent's others, which count as undeclared writes unless `risk` names them."""

    def __init__(self, risk: Mapping[str, Risk], allow: Sequence[str | Permission], seen: dict[str, AnyTool]) -> None:
        """`seen` collects the other tools, so that the gate's inbox can check edits and permissions for them."""
        for name, value in risk.items():
            if value not in get_args(Risk):
                raise SetupError(f"The risk of {name} is {value!r}. Choose from: {', '.join(get_args(Risk))}.")
        self._risk, self._allow, self._seen = dict(risk), allow, seen
        self._joined: dict[tuple[int, ...], tuple[Toolset, object]] = {}
        self.names_offered: set[str] = set()
        """The tools that the model has been sent. A middleware may add some only at run time."""

    def join(self, own: Toolset, others: Iterable[BaseTool]) -> Toolset:
        """Raises `SetupError` for a name in `risk` or `allow` that matches none of the agent's tools."""
        others = [other for other in others if not isinstance(other, GatedTool)]
        key = (id(own), *map(id, others))
        if known := self._joined.get(key):
            return known[0]
        tools = {other.name: self._adopt(other) for other in others if not _is_own(other, own)}
        names = tools.keys() | self.names_offered - own.tools.keys()
        for name in self._risk.keys() - names:
            others_fix = f"Choose from: {choices(name, names)}. {ORDER_HINT}"
            fix = "Declare its risk with tool(…)." if name in own.tools else others_fix
            raise SetupError(f"risk names {name!r}, which is none of the agent's other tools. {fix}")
        allow = [as_permission(entry, {**tools, **own.tools}, unlisted=names) for entry in self._allow]
        self._seen.update(tools)
        if len(self._joined) >= _MAX_TOOLSETS:
            self._joined.clear()
        joined = Toolset({**own.tools, **tools}, [*own.allow, *allow])
        self._joined[key] = joined, (own, others)  # which keeps the ids in the key from being used again
        return joined

    def _adopt(self, other: BaseTool) -> AnyTool:
        declared = self._risk.get(other.name)
        tool = replace(from_langchain(other), timeout=math.inf, from_host_agent=True)
        return replace(tool, risk=declared, risk_declared=True) if declared else tool


def _is_own(other: BaseTool, own: Toolset) -> bool:
    """Whether the agent was given a tool that the gate has too. Raises `SetupError` if only their names agree."""
    if (tool := own.tools.get(other.name)) and tool.langchain is not other:
        raise SetupError(f"The gate and the agent have different tools named {other.name}. Rename or remove one.")
    return tool is not None
