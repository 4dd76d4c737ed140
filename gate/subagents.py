"""The calls that a sub-agent makes within a call of the outer agent. Each names that call as its `parent`."""

from collections.abc import Sequence
from dataclasses import replace

from langgraph.errors import GraphBubbleUp

from handrail.gate.config import GateConfig
from handrail.gate.toolset import Toolset
from handrail.store import Store
from handrail.store.calls import CallRecord


class SubagentPaused(GraphBubbleUp):
    """A sub-agent waits for a person. Its call pauses, and starts again once its questions are decided."""


def questions_of(store: Store, calls: Sequence[CallRecord]) -> list[str]:
    """Return the ids of the approvals that these calls wait for, and those of their sub-agents at any depth."""
    calls = [call for call in calls if call.status in ("waiting", "paused")]
    inner: dict[str | None, list[CallRecord]] = {}
    for call in store.calls.open_in(calls[0].thread) if any(call.status == "paused" for call in calls) else ():
        inner.setdefault(call.parent, []).append(call)

    def waiting(call: CallRecord) -> list[str]:
        if call.status == "waiting":
            return [str(call.approval)]
        return [id for each in inner.get(call.id, ()) for id in waiting(each)]

    return [id for call in calls for id in waiting(call)]


def close_within(store: Store, call: CallRecord) -> None:
    """Close what the sub-agents of a failed call have left open. Nothing would ever run it."""
    for inner in store.calls.open_in(call.thread, parent=call.id):
        with store.transaction(call.thread):
            store.calls.close_open(call.thread, inner.agent, inner.root, inner.checkpoint, inner.namespace, call.id)
            store.approvals.withdraw_unneeded(call.thread)


def close_killed_within(store: Store, call: CallRecord) -> list[CallRecord]:
    """Record as `unknown`, and return, the writes that were killed within a call that has ended.

    A sub-agent that starts again asks about such a write itself. These are left where it has not started again.
    """
    return [
        write
        for write in store.calls.running_within(call)
        if not store.leases.is_held(write.thread, write.id) and store.calls.move(write, status="unknown")
    ]


def gate_of(gate: GateConfig, call: CallRecord) -> GateConfig:
    """Return the config that has the call's tool. It has no tools if that sub-agent is not known here."""
    if not call.parent:
        return gate
    parent = gate.store.calls.get(call.thread, [call.parent]).get(call.parent)
    outer = gate_of(gate, parent) if parent else gate
    tool = outer.tools.get(parent.tool) if parent else None
    inner: GateConfig = (
        tool.subagent(outer) if tool and tool.subagent else replace(outer, toolset=Toolset({}), sources=None)
    )
    return inner.current()
