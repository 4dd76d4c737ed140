"""Gathers the facts about one call and applies the policy: when it is made, and again just before it runs."""

import secrets
from dataclasses import dataclass

from handrail.base.errors import ToolError, for_person
from handrail.base.records import replace
from handrail.base.schema.repair import BESIDE_PROSE
from handrail.base.secrets import MASK, describe, hide_known
from handrail.base.text import revealed, to_json, well_formed
from handrail.gate.execution import consult
from handrail.gate.messages import REFUSED, fitted
from handrail.gate.policy.outbound import outbound_verdict
from handrail.gate.policy.permissions import Question, question_for, risk_of, targets_of
from handrail.gate.policy.previews import listed, preview_of
from handrail.gate.policy.waivers import Waivers
from handrail.gate.taint.sources import trust_in
from handrail.graph.node import Visit
from handrail.prompts import render
from handrail.store.approvals import Approval
from handrail.store.calls import CallRecord, Precedents
from handrail.tools.definition.arguments import InvalidArguments, Valid
from handrail.tools.definition.tool import AnyTool, Effect

_IN_DOUBT = 'It may have happened. Answer "it happened", "it did not" or "run it again". To approve is to run it again.'
_BESIDE_PROSE = "The model wrote this call as text beside other words, so it may not have meant it."


@dataclass(frozen=True)
class Verdict:
    call: CallRecord
    """The call as it should now be recorded."""
    question: Approval | None = None
    valid: Valid | None = None
    """The arguments to run it with, if it may run."""


def review(visit: Visit, call: CallRecord, *, twin: bool = False) -> Verdict:
    """`twin` says that the same write stands earlier in the same reply."""
    return _review(visit, call, twin, None)


def ask_again(visit: Visit, call: CallRecord, reason: str) -> Verdict:
    """As `review`, but a valid call asks, whatever has been waived or decided before."""
    return _review(visit, call, False, Question(reason))


def _review(visit: Visit, call: CallRecord, twin: bool, question: Question | None) -> Verdict:
    tool = visit.kit.tools.get(call.tool)
    if tool is None:
        return _invalid(call, render("results/tool_gone", tool=call.tool))
    # A write that started under a waiver keeps it for the record.
    call = replace(call, trust=trust_in(tool), user=visit.turn["user"], waiver=call.waiver if call.started else None)
    call = replace(call, hosted=visit.replayable)
    try:
        valid, effect = examine(visit, tool, call)
    except InvalidArguments as error:
        return _invalid(call, invalid_arguments(tool, error))
    except Exception as error:
        said = render("results/tool_error", message=str(error) if isinstance(error, ToolError) else describe(error))
        return _invalid(replace(call, basis=REFUSED), fitted(said, visit.kit.max_result))

    now = replace(call, risk=risk_of(tool, effect), basis=effect.basis)
    if not question and call.status == "approved":
        question = _outdated(visit, call, now)
    elif not question and (now.risk != "read" or tool.ask_if or tool.outbound or effect.reason):
        before = visit.kit.store.calls.precedents(now)
        if before.same_rejected:
            return Verdict(replace(now, status="rejected", result=render("results/rejected_again")))
        found = _question(visit, tool, now, valid, effect, replace(before, same_done=before.same_done or twin))
        if not isinstance(found, Question):
            return Verdict(replace(now, waiver=found), None, valid)
        question = found
    if question:
        return _ask(visit, now, question, preview_of(visit, tool, now, valid, effect))
    return Verdict(now, None, valid)


def review_unknown(visit: Visit, call: CallRecord, cause: str) -> Verdict:
    """A write that may have happened becomes a question, whatever the policy would say."""
    tool = visit.kit.tools.get(call.tool)
    preview = listed(call, tool)
    if tool:
        try:
            valid, effect = examine(visit, tool, call)
            call, preview = replace(call, basis=effect.basis), preview_of(visit, tool, call, valid, effect)
        except Exception as error:  # as when the file to delete is gone, which helps the person to decide
            preview += f"\n\nIt could not run again now: {for_person(describe(error))}"
    return _ask(visit, call, Question(f"The outcome is unknown: {call.tool} was started, but {cause}."), preview)


def examine(visit: Visit, tool: AnyTool, call: CallRecord) -> tuple[Valid, Effect]:
    """Raises `InvalidArguments`, or whatever the tool's `effect` raises."""
    valid = tool.arguments.validate(call.args if call.given is None else call.given)
    if call.given is not None and valid.shown != call.args:
        raise InvalidArguments([((), render("feedback/unstable"))])
    effect = consult(visit, tool, tool.effect, valid) if tool.effect else Effect()
    if not isinstance(effect, Effect):
        raise TypeError(f"the effect of {tool.name} returned {effect!a:.60}, not an Effect")
    return valid, replace(effect, basis=f"{visit.kit.shape(tool.name)} {effect.basis}")


def invalid_arguments(tool: AnyTool, error: InvalidArguments) -> str:
    schema = tool.arguments.schema
    required = schema.get("required", ())
    names = ", ".join(name if name in required else f"{name} (optional)" for name in schema.get("properties", ()))
    feedback = render("feedback/invalid_arguments", tool=tool.name, problems=error, arguments=names or "none")
    return well_formed(hide_known(feedback))


def _invalid(call: CallRecord, feedback: str) -> Verdict:
    return Verdict(replace(call, status="invalid", result=feedback))


def _outdated(visit: Visit, approved: CallRecord, now: CallRecord) -> Question | None:
    """Why a yes that is not yet spent no longer holds."""
    if now.basis.partition(" ")[0] != approved.basis.partition(" ")[0]:
        return Question(f"{now.tool} has changed its schema or destination since the preview, so it asks again.")
    if now.basis != approved.basis:
        return Question("What this call acts on has changed since the preview, so it asks again.")
    approval = visit.kit.store.approvals.find(str(approved.approval))
    if approval and approval.expires is not None and approval.expires <= visit.kit.store.now():
        return Question("It was approved, but the approval expired before the call could start, so it asks again.")
    return None


def _question(
    visit: Visit, tool: AnyTool, call: CallRecord, valid: Valid, effect: Effect, before: Precedents
) -> Question | str | None:
    """The question; or else the name of its waiver, if it needs one."""
    if call.risk != "read" and MASK in to_json(call.args):
        masked = f"An argument holds {MASK}, which the model saw in place of a secret. It would be used as it stands."
        effect = replace(effect, reason=f"{effect.reason or ''} {masked}".strip())
    try:
        ask_if = consult(visit, tool, tool.ask_if, valid) if tool.ask_if else None
    except Exception as error:
        return Question(f"The ask_if rule of {tool.name} failed, so it asks: {describe(error)}")
    if tool.ask_if and not isinstance(ask_if, bool):
        return Question(f"The ask_if rule of {tool.name} returned {ask_if!a:.60}, not True or False, so it asks.")
    if call.risk != "read" and BESIDE_PROSE in call.repairs:
        effect = replace(effect, reason=f"{effect.reason or ''} {_BESIDE_PROSE}".strip())
    waivers = Waivers(visit, tool, call)
    permission = waivers.covering()
    question = question_for(tool, effect, ask_if, permission is not None, before)
    leaving = None
    if tool.outbound:
        leaving = outbound_verdict(visit, tool, call, waivers.permissions, rejected=before.any_rejected)
    if isinstance(leaving, Question):
        return _joined(question, leaving, effect)
    if question or call.risk == "read":
        return question or leaving
    if objection := waivers.objection():
        return replace(objection, offers_always=objection.offers_always and effect.repeatable)
    return permission or "ask_if"


def _joined(first: Question | None, second: Question, effect: Effect) -> Question:
    always = second.offers_always and effect.repeatable and (first is None or first.offers_always)
    return Question(f"{first.reason} {second.reason}" if first else second.reason, always)


def _ask(visit: Visit, call: CallRecord, question: Question, preview: str) -> Verdict:
    now, lifetime = visit.kit.store.now(), visit.kit.expire_after()
    approval = Approval(
        id=secrets.token_hex(6),
        thread=call.thread,
        user=visit.turn["user"],
        tool=call.tool,
        args=call.args,
        preview=revealed(hide_known(preview)),
        reason=revealed(hide_known(f"{question.reason} {_IN_DOUBT}" if call.doubtful else question.reason)),
        always=targets_of(visit.kit.tools[call.tool], call.args) if question.offers_always else None,
        agent=call.agent,
        call=call.id,
        asked=now,
        asked_in=visit.server_run,
        unknown=call.doubtful,
        hosted=visit.replayable,
        # Time does not settle whether something happened.
        expires=None if lifetime is None or call.doubtful else now + lifetime,
    )
    return Verdict(replace(call, status="waiting", approval=approval.id), approval)
