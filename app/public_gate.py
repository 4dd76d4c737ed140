"""`Gate`: Handrail's approvals, for an agent or a graph that you already have."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

from langchain_core.tools import BaseTool

from handrail.base.background import off_loop
from handrail.base.errors import SetupError, UsageError
from handrail.gate.adapters.node import GateNode
from handrail.gate.adapters.tools import AgentTools, offered
from handrail.gate.answers import read_decision
from handrail.gate.callback import OnApproval
from handrail.gate.config import GateConfig
from handrail.gate.decisions import approval_of, record_decisions
from handrail.gate.policy.approvers import Roles
from handrail.gate.policy.permissions import Permission, UnknownTool
from handrail.gate.toolset import Toolset
from handrail.inbox import Inbox
from handrail.options import ToolLike, as_tuple, gate_config
from handrail.requests import Decide, RunOptions
from handrail.store import Store
from handrail.store.approvals import Approval
from handrail.tools.definition.tool import AnyTool, Risk

if TYPE_CHECKING:
    from langchain.agents.middleware import AgentMiddleware


class _NotMiddleware(SetupError, AttributeError):
    """Also an `AttributeError`, so that `hasattr` and `inspect` work on a gate."""


class Gate(Inbox[Approval]):
    """Adds approvals to your own agent or graph. The arguments mean what they mean for `Agent`.

    A decision is only recorded. Your graph acts on it when it is next invoked, as with `agent.invoke(None, config)`.
    """

    def __init__(
        self,
        tools: Iterable[ToolLike] = (),
        *,
        store: str | os.PathLike[str] | Store | None = None,
        allow: Iterable[str | Permission] = (),
        name: str = "default",
        roles: Roles | None = None,
        deps: Any = None,
        expire_after: float | str | timedelta | None = None,
        on_approval: OnApproval | None = None,
    ) -> None:
        tools, allow = as_tuple("tools", tools), as_tuple("allow", allow)
        try:
            config = gate_config(tools, store, allow, name, expire_after, on_approval, roles, deps)
        except UnknownTool as error:
            raise SetupError(f"{error} For another tool of the agent, use gate.middleware(allow=[…]).") from None
        super().__init__(config)
        self._on_approval = on_approval
        self._agent_tools: dict[str, AnyTool] = {}

    def __repr__(self) -> str:
        return f"<Gate {self.name!r} with {', '.join(self._gate.tools) or 'no tools'}>"

    @property
    def tools(self) -> list[BaseTool]:
        """The tools in the form that `bind_tools` takes. Reading this starts the MCP servers."""
        return [offered(tool) for tool in self._gate.current().tools.values()]

    @property
    def wrap_tool_call(self) -> NoReturn:
        """`create_agent` reads this from each entry of `middleware`."""
        raise _NotMiddleware("A Gate is no middleware itself. Write middleware=[gate.middleware()].")

    trace_policy = wrap_tool_call

    def node(self, *, messages_key: str = "messages") -> GateNode:
        """Return a node that runs the calls of the latest reply, in place of LangGraph's `ToolNode`.

        Args:
            messages_key: The field of the state that holds the messages.
        """
        return GateNode(self._gate, self._on_approval, messages_key)

    def middleware(
        self, *, risk: Mapping[str, Risk] | None = None, allow: Iterable[str | Permission] = ()
    ) -> "AgentMiddleware[Any, Any]":
        """Return middleware that gives the gate's tools to `create_agent` or deepagents, and guards all tool calls.

        Any other tool of that agent needs an approval, and its result is untrusted.

        Args:
            risk: The risks of the agent's other tools, by name.
            allow: Those of its other tools that write unasked.
        """
        from handrail.gate.adapters.middleware import GateMiddleware  # only this needs the package `langchain`

        others = AgentTools(risk or {}, as_tuple("allow", allow), self._agent_tools)
        return GateMiddleware(self._gate, self._on_approval, others)

    def _current(self) -> GateConfig:
        gate = self._gate.current()
        return replace(gate, toolset=Toolset({**self._agent_tools, **gate.tools}))

    def _decide(self, request: Decide, options: RunOptions[Any]) -> Approval:
        for name in options:
            raise UsageError(f"A Gate's decision runs nothing, so it takes no {name}.")
        approval = approval_of(self._gate, request.approval)
        approval.require_open()
        record_decisions(self._current(), [(approval, read_decision(request.answer, approval, request.patch))])
        return self._store.approvals.get(approval.id)

    async def _adecide(self, request: Decide, options: RunOptions[Any]) -> Approval:
        return await off_loop(partial(self._decide, request, options))
