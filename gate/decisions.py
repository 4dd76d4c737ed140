"""Stores what a person decided about a call. Every way of deciding ends here, and none needs a graph."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from handrail.base.errors import InvalidDecision, NotFound, UsageError, choices
from handrail.base.text import well_formed
from handrail.gate.answers import OUTCOMES, Decision, EditedAction
from handrail.gate.config import GateConfig
from handrail.gate.context import HookContext
from handrail.gate.hooks import effect_of
from handrail.gate.policy.approvers import check_decider, has_approved
from handrail.gate.policy.risk import risk_of
from handrail.gate.subagents import gate_of
from handrail.gate.validation import Checked, arguments_of, check_arguments, message_of
from handrail.prompts import render
from handrail.store import Store
from handrail.store.approvals import Approval, ApprovalStatus
from handrail.store.calls import CallRecord
from handrail.store.permissions import Grant
from handrail.tools.definition.arguments import InvalidArguments
from handrail.tools.definition.context import Context
from handrail.tools.definition.tool import AnyTool

_YES = ("approve", "edit", "run_again")
_STATUSES: dict[str, ApprovalStatus] = {
    **dict.fromkeys(_YES, "approved"),
    "reject": "rejected",
    "respond": "answered",
    "happened": "happened",
    "not_happened": "not_happened",
}


def record_decisions(
    gate: GateConfig,
    decided: Sequence[tuple[Approval, Decision]],
    context: HookContext | None = None,
    server_run: str | None = None,
    token_roles: Collection[str] | None = None,
) -> None:
    """Store decisions on the approvals of one thread, and their effect on the calls: all of them or none.

    Raises `InvalidDecision`, or `AlreadyDecided` if another decision came first.

    Args:
        context: For a tool's `effect`, which checks an edit. Without the tool, or without a context that its
            `effect` needs, the edit is checked when the thread goes on.
        server_run: The run on a server that brought the decisions.
        token_roles: The roles of the person who decides, where a server has authenticated them.
    """
    store = gate.store
    changes = [_changes_to_call(gate, approval, decision, context, token_roles) for approval, decision in decided]
    with store.transaction(decided[0][0].thread, durable=True):
        for (approval, decision), change in zip(decided, changes, strict=True):
            final = change.get("args", decision.edited_action.args if decision.edited_action else approval.args)
            by = decision.by and well_formed(decision.by)
            edited = final != approval.args
            details = {"final": final if edited else None, "message": decision.message, "by": by}
            if approval.role and decision.type in _YES:
                approval = store.approvals.get(approval.id)  # as it is under the thread's lock
                details["approved_by"] = approved_by = _with_yes(store, approval, str(by), edited=edited)
                if not edited and len(approved_by) < approval.needed:
                    store.approvals.add_yes(approval, approved_by)
                    continue
            store.approvals.decide(approval.id, _STATUSES[decision.type], decided_in=server_run, **details)
            store.calls.move(call := call_of(store, approval), **change)
            if decision.type == "not_happened":
                store.spending.refund(call)
            if decision.always:
                store.marks.add(approval.thread, approval.id, "always", approval.id)
                source = call.source or gate.tools[call.tool].source
                scope = {"agent": call.agent, "user": approval.user or "", "tool": call.tool, "source": source}
                store.permissions.add(
                    Grant(**scope, targets=approval.always or {}, by=by, approval=approval.id, shape=call.shape)  # type: ignore[arg-type]
                )


def with_deferred_edit(context: HookContext, call: CallRecord) -> CallRecord:
    """Return the call with an edit that was not applied where it was decided, for `save_edit`; or else as it is.

    Raises `InvalidDecision` if the edit is invalid.
    """
    approval = context.store.approvals.find(str(call.approval)) if call.status == "approved" else None
    if not approval or approval.final in (None, call.args) or call.tool not in context.gate.tools:
        return call
    return call.changed(**_edited(context, call, EditedAction(args=approval.final or {})))


def save_edit(store: Store, call: CallRecord) -> CallRecord | None:
    """Store what `with_deferred_edit` has returned. Returns None if another run has moved the call on."""
    changes = {name: getattr(call, name) for name in ("args", "given", "signature", "edited", "basis")}
    with store.transaction(call.thread):
        store.approvals.amend(str(call.approval), call.args)
        return store.calls.move(call, **changes)


def approval_of(gate: GateConfig, id: str) -> Approval:
    """Return one of this gate's approvals, open or closed."""
    if not isinstance(id, str):
        raise UsageError("A decision takes the approval's id: pending[0].id.")
    approval = gate.store.approvals.get(id)
    if approval.agent != gate.name:
        raise NotFound(f"Approval {id} is in the inbox of the agent named {approval.agent!r}. Use that agent.")
    return approval


def call_of(store: Store, approval: Approval) -> CallRecord:
    if call := store.calls.get(approval.thread, [approval.call]).get(approval.call):
        return call
    raise NotFound(f"Thread {approval.thread} has been deleted, and approval {approval.id} with it.")


def _with_yes(store: Store, approval: Approval, by: str, *, edited: bool) -> dict[str, float]:
    """Return the yeses with this one. An edit voids the others, and `review` then asks for those that are missing."""
    approval.require_open()
    if not edited and has_approved(approval, by):
        raise InvalidDecision(f"{by} has already approved this call. It needs another person in {approval.role}.")
    return ({} if edited else approval.approved_by) | {by: store.now()}


def _changes_to_call(
    gate: GateConfig,
    approval: Approval,
    decision: Decision,
    context: HookContext | None,
    token_roles: Collection[str] | None,
) -> dict[str, Any]:
    gate = gate_of(gate, call := call_of(gate.store, approval))
    context = context and replace(context, gate=gate)
    if context and call.parent and gate.deps is not None:  # a sub-agent's own
        context.tool_context = replace(context.tool_context, deps=gate.deps)
    check_decider(gate.store, approval, decision.by, gate.roles, token_roles, rejects=decision.type == "reject")
    _check_fits(gate, approval, decision, call)
    message = well_formed(decision.message or "").strip()
    reason = [render("results/reason", reason=message)] if message else []
    match decision.type:
        case "happened" | "not_happened" as outcome:
            said = render("results/happened" if outcome == "happened" else "results/not_happened", tool=call.tool)
            status = "done" if outcome == "happened" else outcome
            return {"status": status, "result": "\n".join([said, *reason]), "doubtful": False, "trust": "neutral"}
        case "respond" if approval.needs_answer:
            answer = decision.message if decision.value is None else decision.value
            return {"status": "paused", "answers": [*(call.answers or ()), {"data": answer}]}
        case "respond":
            return {"status": "answered", "result": render("results/answered", text=message)}
        case "reject":
            template = "results/unanswered" if approval.needs_answer else "results/rejected"
            template = "results/unknown" if call.doubtful else template
            return {"status": "rejected", "result": "\n".join([render(template, tool=call.tool), *reason])}
    tool, action = gate.tools.get(call.tool), decision.edited_action
    if not (tool and action):
        return {"status": "approved"}
    if context is None and tool.effect and Context in tool.effect.hidden.values():
        _checked_edit(tool, call, action)
        return {"status": "approved"}
    context = context or HookContext(gate=gate, tool_context=Context(approval.user, {}, approval.thread))
    changes = _edited(context, call, action)
    # A write in doubt keeps the arguments that it ran with, until it starts with others.
    return {"status": "approved"} | ({} if call.doubtful and changes["args"] != call.args else changes)


def _check_fits(gate: GateConfig, approval: Approval, decision: Decision, call: CallRecord) -> None:
    """Raise `InvalidDecision` if this question does not take this kind of answer."""
    kind, action = decision.type, decision.edited_action
    if approval.needs_answer and kind not in ("respond", "reject"):
        raise InvalidDecision(f"{call.tool} has asked a question. Respond to it, or reject it.")
    if decision.value is not None and not approval.needs_answer:
        raise InvalidDecision("A response in place of a call is text: the model gets it as the call's result.")
    if decision.always and kind != "approve":
        raise InvalidDecision('"always" goes only with a plain yes. For other values, grant a permission with `allow`.')
    if decision.always and approval.always is None:
        raise InvalidDecision('"always" would not cover the next such call. Approve this one alone.')
    if kind in OUTCOMES and not approval.unknown:
        raise InvalidDecision("This call has not been started, so its outcome is not in doubt. Approve or reject it.")
    if approval.unknown and kind in (*_YES, "not_happened") and gate.store.leases.is_held(call.thread, call.id):
        raise InvalidDecision(
            f"{call.tool} is still running, so it may yet take effect. When it ends, its result goes on record. "
            "To go on without it, reject this question, or end the process that runs it."
        )
    if action and action.name not in (None, call.tool):
        raise InvalidDecision(f"An edit changes arguments, never the tool. Keep the name {call.tool}.")
    # The edit may need other people, and a write in doubt is only asked about as it ran.
    has_rule = approval.role or (call.tool in gate.tools and gate.tools[call.tool].approvers)
    if approval.unknown and has_rule and action and action.args != approval.args:
        raise InvalidDecision(
            f"This {call.tool} call may have happened, so it cannot be edited. "
            "Say whether it did. Other arguments need a new call."
        )
    # A hosted thread goes on in its own graph, and a sub-agent within its call. They have the tool.
    elsewhere = approval.hosted or call.parent
    if kind in _YES and call.tool not in gate.tools and (not elsewhere or (decision.always and not call.source)):
        advice = " ".join(gate.problems) or "Approve with the agent that asked."
        raise InvalidDecision(f"This agent has no tool {call.tool}. {advice}")


def _edited(context: HookContext, call: CallRecord, action: EditedAction) -> dict[str, Any]:
    """Return the changes that an edit makes to a call's record."""
    tool = context.gate.tools[call.tool]
    args, given, signature, _ = _checked_edit(tool, call, action)
    try:
        effect = effect_of(context, tool, arguments_of(tool, call.changed(args=args, given=given)))
    except Exception as error:
        raise _invalid_edit(error) from error
    changes = {"args": args, "given": given, "signature": signature, "edited": call.edited or args != call.args}
    # The yes covers another file or server only where nothing there can be lost. Otherwise it asks again.
    harmless = risk_of(tool, effect) != "destructive" and not effect.reason
    return changes | {"basis": effect.basis} if harmless and _preview_holds(context, tool, call) else changes


def _checked_edit(tool: AnyTool, call: CallRecord, action: EditedAction) -> Checked:
    schema = tool.arguments.schema
    before, known = call.args if call.given is None else call.given, schema.get("properties", ())
    # An argument that comes back as it was shown has not been edited.
    wanted = {name: before[name] for name in schema.get("required", ()) if name in before}
    wanted |= {n: before[n] if n in before and v == call.args.get(n) else v for n, v in action.args.items()}
    try:
        checked = check_arguments(tool, wanted)
        for name in wanted.keys() - checked.args.keys() - set(known):  # a model's empty one would only be dropped
            raise InvalidArguments([([name], f"there is no such argument; choose from {choices(name, known)}")])
    except InvalidArguments as error:
        raise _invalid_edit(error) from error
    return checked


def _invalid_edit(error: Exception) -> InvalidDecision:
    return InvalidDecision(f"The edit is invalid, and the approval stays open. {message_of(error)}")


def _preview_holds(context: HookContext, tool: AnyTool, call: CallRecord) -> bool:
    """Whether what the person saw is still true."""
    try:
        return effect_of(context, tool, arguments_of(tool, call)).basis == call.basis
    except Exception:
        return False
