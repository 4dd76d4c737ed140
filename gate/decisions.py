"""What a decision does to its call. The graph and `Agent` both decide through here."""

from dataclasses import replace
from typing import Any

from handrail.base.errors import InvalidDecision, NotFound, ToolError, choices, for_person
from handrail.base.schema.repair import DROPPED
from handrail.base.secrets import describe
from handrail.base.text import well_formed
from handrail.gate.answers import OUTCOMES, Decision, EditedAction
from handrail.gate.callers import caller_of
from handrail.gate.planning import checked, signature
from handrail.gate.policy.permissions import risk_of
from handrail.gate.review import examine
from handrail.graph.node import Visit
from handrail.prompts import render
from handrail.store.approvals import Approval, ApprovalStatus
from handrail.store.calls import CallRecord
from handrail.store.permissions import Grant
from handrail.tools.definition.arguments import InvalidArguments

_NEED_AN_END = ("not_happened", "run_again", "approve", "edit")


def call_of(visit: Visit, approval: Approval) -> CallRecord:
    if call := visit.kit.store.calls.get(approval.thread, [approval.call]).get(approval.call):
        return call
    raise NotFound(f"Thread {approval.thread} has been deleted, and approval {approval.id} with it.")


def changes_for(visit: Visit, approval: Approval, decision: Decision) -> dict[str, Any]:
    """How the call's record would change. Raises `InvalidDecision`, and changes nothing itself."""
    call = call_of(visit, approval)
    message = well_formed(decision.message or "").strip()
    if decision.always and decision.type != "approve":
        raise InvalidDecision('"always" goes only with a plain yes. For other values, grant a permission with `allow`.')
    if decision.always and approval.always is None:
        raise InvalidDecision('"always" would not cover the next such call. Approve this one alone.')
    if decision.type in OUTCOMES and not approval.unknown:
        raise InvalidDecision("This call has not been started, so its outcome is not in doubt. Approve or reject it.")
    if approval.unknown and decision.type in _NEED_AN_END and visit.kit.store.leases.is_held(call.thread, call.id):
        raise InvalidDecision(
            f"{call.tool} is still running, so it may yet take effect. When it ends, its result goes on record. "
            "To go on without it, reject this question, or end the process that runs it."
        )
    reason = [render("results/reason", reason=message)] if message else []
    if decision.type in ("happened", "not_happened"):
        happened = decision.type == "happened"
        said = render("results/happened" if happened else "results/not_happened", tool=call.tool)
        status = "done" if happened else "not_happened"
        return {"status": status, "result": "\n".join([said, *reason]), "doubtful": False, "trust": "neutral"}
    if decision.type == "respond":
        return {"status": "answered", "result": render("results/answered", text=message)}
    if decision.type == "reject":
        said = render("results/unknown", tool=call.tool) if call.doubtful else render("results/rejected")
        return {"status": "rejected", "result": "\n".join([said, *reason])}
    if call.tool not in visit.kit.tools:
        advice = " ".join(visit.kit.problems) or "Approve with the agent that asked."
        raise InvalidDecision(f"This agent has no tool {call.tool}. {advice}")
    return {"status": "approved"} | (_edit(visit, call, decision.edited_action) if decision.edited_action else {})


def record(visit: Visit, approval: Approval, decision: Decision, run: str | None) -> None:
    """Store a decision and its effect on the call, as one. Raises `AlreadyDecided` if another came first."""
    caller = caller_of(visit.config)
    if not caller.may_decide(approval, visit.thread):
        raise InvalidDecision("That approval is another thread's.")
    # An answer comes here through the state, where a thread's owner could plant one for a reviewer's run to carry.
    if caller.name and (decision.by != caller.name or (caller.name != caller.owner and run != visit.server_run)):
        raise InvalidDecision("That decision is not the caller's own.")
    changes, store = changes_for(visit, approval, decision), visit.kit.store
    status: ApprovalStatus = "happened" if decision.type == "happened" else changes["status"]
    by, final = decision.by and well_formed(decision.by), changes.get("args", approval.args)
    details = {"message": decision.message, "by": by, "decided_in": run}
    with store.transaction(approval.thread, durable=True):
        store.approvals.decide(approval.id, status, final=None if final == approval.args else final, **details)
        call = call_of(visit, approval)
        store.calls.move(call, **changes)
        if decision.always and approval.always is not None:
            grant = Grant(
                agent=approval.agent,
                user=approval.user or "",
                tool=approval.tool,
                targets=approval.always,
                by=by,
                source=visit.kit.tools[approval.tool].source,
                approval=approval.id,
                shape=call.basis.partition(" ")[0],
            )
            store.permissions.add(grant)


def _edit(visit: Visit, call: CallRecord, action: EditedAction) -> dict[str, Any]:
    tool = visit.kit.tools[call.tool]
    if action.name not in (None, tool.name):
        raise InvalidDecision(f"An edit changes arguments, never the tool. Keep the name {tool.name}.")
    schema = tool.arguments.schema
    before = call.args if call.given is None else call.given
    # An argument that comes back as it was shown has not been edited.
    wanted = {name: before[name] for name in schema.get("required", ()) if name in before}
    wanted |= {n: before[n] if n in before and v == call.args.get(n) else v for n, v in action.args.items()}
    try:
        args, given, repairs = checked(tool, wanted)
        for name in [repair.removeprefix(DROPPED) for repair in repairs if repair.startswith(DROPPED)]:
            known = choices(name, schema.get("properties", ()))
            raise InvalidArguments([([name], f"there is no such argument; choose from {known}")])
        _, effect = examine(visit, tool, replace(call, args=args, given=given))
    except Exception as error:
        said = str(error) if isinstance(error, InvalidArguments | ToolError) else describe(error)
        raise InvalidDecision(f"The edit is invalid, and the approval stays open. {for_person(said)}") from error
    changes = {
        "args": args,
        "given": given,
        "signature": signature(tool, args),
        "edited": call.edited or args != call.args,
    }
    # The yes covers another file or server only where nothing there can be lost. Otherwise it asks again.
    harmless = risk_of(tool, effect) != "destructive" and not effect.reason
    return changes | {"basis": effect.basis} if harmless and _unchanged(visit, call) else changes


def _unchanged(visit: Visit, call: CallRecord) -> bool:
    """Whether what the person saw is still true."""
    try:
        return examine(visit, visit.kit.tools[call.tool], call)[1].basis == call.basis
    except Exception:
        return False
