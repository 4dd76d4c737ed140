"""Decides whether one call may run or has to ask. That happens when it is made, and again just before it runs."""

import secrets
from dataclasses import dataclass, replace

from handrail.base.errors import ToolError, for_model
from handrail.base.secrets import describe, hide_known
from handrail.base.text import revealed
from handrail.gate.callers import server_run
from handrail.gate.context import GateContext
from handrail.gate.hooks import approvers_of, effect_of
from handrail.gate.messages import fit_for_model
from handrail.gate.policy.approvers import requesters_of, who_may_approve
from handrail.gate.policy.permissions import targets_of
from handrail.gate.policy.previews import listed, preview_of
from handrail.gate.policy.risk import RISKS, Question, risk_of
from handrail.gate.policy.rules import apply_rules
from handrail.gate.taint.sources import trust_in
from handrail.gate.validation import arguments_of, feedback_on, message_of
from handrail.prompts import render
from handrail.store.approvals import Approval
from handrail.store.calls import CallRecord, Trust
from handrail.tools.definition.arguments import InvalidArguments, ValidatedArguments
from handrail.tools.definition.tool import Effect

_IN_DOUBT = 'It may have happened. Answer "it happened", "it did not" or "run it again". To approve is to run it again.'


@dataclass(frozen=True)
class Verdict:
    call: CallRecord
    """The call as it should now be recorded."""
    question: Approval | None = None
    valid: ValidatedArguments | None = None
    """The arguments to run it with, if it may run."""


def review(context: GateContext, call: CallRecord, *, twin: bool = False, must_ask: str | None = None) -> Verdict:
    """Look at the call and the world as they are now.

    Args:
        twin: The same write stands earlier in the same reply.
        must_ask: A reason why a valid call asks, whatever has been waived or decided before.
    """
    if (tool := context.gate.tools.get(call.tool)) is None:
        return _invalid(call, render("results/tool_gone", tool=call.tool))
    # A write that started under a waiver keeps it for the record.
    call = call.changed(trust=trust_in(tool), waiver=call.waiver if call.started else None)
    try:
        valid = arguments_of(tool, call)
        if call.status == "paused":  # it was allowed when it began
            return Verdict(call, None, valid)
        effect, approvers = effect_of(context, tool, valid), approvers_of(context, tool, valid)
    except InvalidArguments as error:
        return _invalid(call, feedback_on(tool, error))
    except Exception as error:
        said = render(
            "results/tool_error", message=for_model(error) if isinstance(error, ToolError) else describe(error)
        )
        return _invalid(call, fit_for_model(said, context.gate.max_result), call.trust)

    role, needed = (approvers.role, approvers.count) if approvers else (None, 1)
    now = call.changed(risk=risk_of(tool, effect), basis=effect.basis, shape=tool.shape, role=role, needed=needed)
    ruling: Question | str | None = None
    if must_ask:
        ruling = Question(must_ask)
    elif call.status == "approved":
        ruling = _why_outdated(context, call, now, effect)
    elif now.risk != "read" or tool.ask_if or tool.outbound or effect.reason or role:
        before = context.store.calls.precedents(now)
        if before.same_rejected:
            return Verdict(now.changed(status="rejected", result=render("results/rejected_again")))
        ruling = apply_rules(context, tool, now, valid, effect, replace(before, same_done=before.same_done or twin))
    if isinstance(ruling, Question):
        return ask(context, now, ruling, preview_of(context, tool, now, valid, effect))
    return Verdict(now.changed(waiver=ruling) if ruling else now, None, valid)


def review_unknown(context: GateContext, call: CallRecord, cause: str) -> Verdict:
    """Ask a person about a write that may have happened, whatever the policy would say."""
    tool = context.gate.tools.get(call.tool)
    preview = listed(call, tool)
    if tool:
        try:
            valid = arguments_of(tool, call)
            effect = effect_of(context, tool, valid)
            call = call.changed(basis=effect.basis, shape=tool.shape)
            preview = preview_of(context, tool, call, valid, effect)
        except Exception as error:  # as when the file to delete is gone, which helps the person to decide
            preview += f"\n\nIt could not run again now: {message_of(error)}"
    return ask(context, call, Question(f"The outcome is unknown: {call.tool} was started, but {cause}."), preview)


def ask(context: GateContext, call: CallRecord, question: Question, preview: str) -> Verdict:
    """Make the call wait for a new approval."""
    now, lifetime = context.store.now(), context.gate.expire_after()
    role = None if call.status == "paused" else call.role
    requesters = requesters_of(context.store, call.thread, context.user) if role else []
    said = question.reason
    reasons = [
        f"The agent {context.gate.subagent} asks." if context.gate.subagent else "",
        f"{said}." if role and said[-1:].isalnum() else said,
        _IN_DOUBT if call.doubtful else "",
        who_may_approve(context.gate.roles, role, call.needed, requesters) if role else "",
        *(f"{name} has approved." for name in question.approved_by),
    ]
    offers_always = question.offers_always and not role
    approval = Approval(
        id=secrets.token_hex(6),
        thread=call.thread,
        user=context.user,
        tool=call.tool,
        args=call.args,
        preview=revealed(hide_known(preview)),
        reason=revealed(hide_known(" ".join(filter(None, reasons)))),
        always=targets_of(context.gate.tools[call.tool], call.args) if offers_always else None,
        agent=call.agent,
        call=call.id,
        asked=now,
        asked_in=server_run(context.outermost.config),
        unknown=call.doubtful,
        needs_answer=call.status == "paused",
        hosted=context.outermost.hosted,
        role=role,
        needed=call.needed if role else 1,
        approved_by=dict(question.approved_by),
        # Time does not settle whether something happened.
        expires=None if lifetime is None or call.doubtful else now + lifetime,
    )
    return Verdict(call.changed(status="waiting", approval=approval.id), approval)


def _invalid(call: CallRecord, feedback: str, trust: Trust = "neutral") -> Verdict:
    return Verdict(call.changed(status="invalid", result=feedback, trust=trust))


def _why_outdated(context: GateContext, approved: CallRecord, now: CallRecord, effect: Effect) -> Question | None:
    """Return why a yes that is not yet spent no longer holds, or None if it does."""
    if now.shape != approved.shape:
        return Question(f"{now.tool} has changed its schema or destination since the preview, so it asks again.")
    if now.basis != approved.basis:
        return Question("What this call acts on has changed since the preview, so it asks again.")
    if RISKS.index(now.risk) > RISKS.index(approved.risk):
        return Question(f"It now counts as {now.risk}, which it did not when it was approved, so it asks again.")
    if not (approval := context.store.approvals.find(str(approved.approval))):
        return Question("Its approval is no longer on record, so it asks again.")
    edited = approval.final is not None
    if edited and effect.reason and revealed(hide_known(effect.reason)) not in approval.reason:
        return Question(f"It was edited. {effect.reason}")
    if approval.expires is not None and approval.expires <= context.store.now():
        return Question("It was approved, but the approval expired before the call could start, so it asks again.")
    if now.role and (approval.role != now.role or len(approval.approved_by) < now.needed):
        kept = approval.approved_by if approval.role == now.role else {}  # after an edit, only the editor's
        return Question("It was edited." if edited else "Its rule on approvers has changed.", approved_by=kept)
    return None
