"""Handrail: a tool-calling agent on LangGraph that asks before it acts, and spends each yes once."""

from importlib import import_module
from typing import TYPE_CHECKING

from handrail.base.errors import (
    AlreadyDecided,
    ApprovalExpired,
    HandrailError,
    InvalidDecision,
    NotFound,
    SetupError,
    StoreError,
    ThreadBusy,
    ThreadWaiting,
    ToolError,
    UsageError,
    WrongUser,
)

if TYPE_CHECKING:
    from handrail.agent import Agent
    from handrail.base.images import image
    from handrail.base.settings import Settings
    from handrail.gate.answers import Decision
    from handrail.gate.policy.permissions import Permission
    from handrail.graph.budget import Budget
    from handrail.graph.events import Event
    from handrail.inputs import untrusted
    from handrail.models.chat_model import chat_model
    from handrail.public_gate import Gate
    from handrail.run import Run
    from handrail.run_data import Call, Step, Usage
    from handrail.store.approvals import Approval
    from handrail.store.permissions import Grant
    from handrail.store.record import Entry
    from handrail.store.threads import Thread
    from handrail.tools.definition.context import Context
    from handrail.tools.definition.controls import Approvers, Cap
    from handrail.tools.definition.decorator import tool
    from handrail.tools.definition.tool import Effect, Tool
    from handrail.tools.mcp import mcp, mcp_servers
    from handrail.tools.skills import skills

__all__ = [
    "Agent",
    "AlreadyDecided",
    "Approval",
    "ApprovalExpired",
    "Approvers",
    "Budget",
    "Call",
    "Cap",
    "Context",
    "Decision",
    "Effect",
    "Entry",
    "Event",
    "Gate",
    "Grant",
    "HandrailError",
    "InvalidDecision",
    "NotFound",
    "Permission",
    "Run",
    "Settings",
    "SetupError",
    "Step",
    "StoreError",
    "Thread",
    "ThreadBusy",
    "ThreadWaiting",
    "Tool",
    "ToolError",
    "Usage",
    "UsageError",
    "WrongUser",
    "chat_model",
    "image",
    "mcp",
    "mcp_servers",
    "skills",
    "tool",
    "untrusted",
]

# Imported on first use, so that `handrail --help` and `handrail pending` start without LangGraph.
_LAZY = {
    "Agent": "agent",
    "Approval": "store.approvals",
    "Approvers": "tools.definition.controls",
    "Budget": "graph.budget",
    "Call": "run_data",
    "Cap": "tools.definition.controls",
    "Context": "tools.definition.context",
    "Decision": "gate.answers",
    "Effect": "tools.definition.tool",
    "Entry": "store.record",
    "Event": "graph.events",
    "Gate": "public_gate",
    "Grant": "store.permissions",
    "Permission": "gate.policy.permissions",
    "Run": "run",
    "Settings": "base.settings",
    "Step": "run_data",
    "Thread": "store.threads",
    "Tool": "tools.definition.tool",
    "Usage": "run_data",
    "chat_model": "models.chat_model",
    "image": "base.images",
    "mcp": "tools.mcp",
    "mcp_servers": "tools.mcp",
    "skills": "tools.skills",
    "tool": "tools.definition.decorator",
    "untrusted": "inputs",
}

if not TYPE_CHECKING:  # or a type checker would accept any misspelt name

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'handrail' has no attribute {name!r}")
        return getattr(import_module(f"handrail.{_LAZY[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
