"""Gathers the facts about one call and applies the policy: when it is made, and again just before it runs."""

import secrets
import time
from dataclasses import dataclass, replace
from typing import Any

from handrail.base.errors import ToolError
from handrail.base.secrets import MASK, describe, hide_known
from handrail.base.text import to_json, well_formed
from handrail.graph.execution import consult
from handrail.graph.node import Visit
from handrail.graph.policy import Question, question_for, risk_of, targets_of, with_defaults, within
from handrail.graph.results import as_text, fitted
from handrail.prompts import render
from handrail.store.approvals import Approval
from handrail.store.calls import CallRecord, Precedents
from handrail.tools.arguments import InvalidArguments, Valid
from handrail.tools.core import AnyTool, Effect


@dataclass(frozen=True)
class Verdict:
    call: CallRecord
    """The call as it should now be recorded."""
    question: Approval | None = None
    valid: Valid | None = None
    """The arguments to run it with, if it may run."""


def review(visit: Visit, call: CallRecord, *, twin: bool = False) -> Verdict:
    """`twin` says that the same write stands earlier in the same reply."""
    tool = visit.kit.tools.get(call.tool)
    if tool is None:
        return _invalid(call, render("results/tool_gone", tool=call.tool))
    try:
        valid, effect = examine(visit, tool, call)
    except InvalidArguments as error:
        return _invalid(call, invalid_arguments(tool, error))
    except Exception as error:
        said = str(error) if isinstance(error, ToolError) else describe(error)
        return _invalid(call, fitted(render("results/tool_error", message=said), visit.kit.max_result))

    now = replace(call, risk=risk_of(tool, effect), basis=effect.basis)
    question: Question | None = None
    if call.status == "approved":
        if now.basis != call.basis:
            question = Question("What this call acts on has changed since the preview, so it asks again.")
    elif now.risk != "read" or tool.ask_if or effect.reason:
        before = visit.kit.store.calls.precedents(now)
        if before.same_rejected:
            return Verdict(replace(now, status="rejected", result=render("results/rejected_again")))
        question = _question(visit, tool, now, valid, effect, replace(before, same_done=before.same_done or twin))
    return (
        _ask(visit, now, question, _preview(visit, tool, now, valid, effect)) if question else Verdict(now, None, valid)
    )


def review_unknown(visit: Visit, call: CallRecord, cause: str) -> Verdict:
    """A write that may have happened becomes a question, whatever the policy would say."""
    tool = visit.kit.tools.get(call.tool)
    preview = _listed(call, tool)
    if tool:
        try:
            valid, effect = examine(visit, tool, call)
            call, preview = replace(call, basis=effect.basis), _preview(visit, tool, call, valid, effect)
        except Exception as error:  # as when the file to delete is gone, which helps the person to decide
            preview += f"\n\nIt could not run again now: {describe(error)}"
    reason = (
        f"The outcome is unknown: {call.tool} was started, but {cause}. It may have happened. "
        "Approve to run it again, reject to leave it, or respond with what happened."
    )
    return _ask(visit, call, Question(reason), preview)


def examine(visit: Visit, tool: AnyTool, call: CallRecord) -> tuple[Valid, Effect]:
    """Raises `InvalidArguments`, or whatever the tool's `effect` raises."""
    valid = tool.arguments.validate(call.args if call.given is None else call.given)
    if call.given is not None and valid.shown != call.args:
        raise InvalidArguments([((), render("feedback/unstable"))])
    return valid, consult(visit, tool, tool.effect, valid) if tool.effect else Effect()


def invalid_arguments(tool: AnyTool, error: InvalidArguments) -> str:
    schema = tool.arguments.schema
    required = schema.get("required", ())
    names = ", ".join(name if name in required else f"{name} (optional)" for name in schema.get("properties", ()))
    feedback = render("feedback/invalid_arguments", tool=tool.name, problems=error, arguments=names or "none")
    return well_formed(hide_known(feedback))


def _invalid(call: CallRecord, feedback: str) -> Verdict:
    return Verdict(replace(call, status="invalid", result=feedback))


def _question(
    visit: Visit, tool: AnyTool, call: CallRecord, valid: Valid, effect: Effect, before: Precedents
) -> Question | None:
    kit = visit.kit
    if call.risk != "read" and MASK in to_json(call.args):
        masked = f"An argument holds {MASK}, which the model saw in place of a secret. It would be used as it stands."
        effect = replace(effect, reason=f"{effect.reason or ''} {masked}".strip())
    try:
        ask_if = bool(consult(visit, tool, tool.ask_if, valid)) if tool.ask_if else None
    except Exception as error:
        return Question(f"The ask_if rule of {tool.name} failed, so it asks: {describe(error)}")
    permitted = any(permission.covers(tool, call.args) for permission in kit.allow) or any(
        within(targets_of(tool, call.args), remembered.targets)
        for remembered in kit.store.permissions.matching(kit.name, visit.turn["user"], tool.name, tool.source)
    )
    return question_for(tool, effect, ask_if, permitted, before)


def _ask(visit: Visit, call: CallRecord, question: Question, preview: str) -> Verdict:
    approval = Approval(
        id=secrets.token_hex(6),
        thread=call.thread,
        user=visit.turn["user"],
        tool=call.tool,
        args=call.args,
        preview=well_formed(hide_known(preview)),
        reason=well_formed(question.reason),
        always=targets_of(visit.kit.tools[call.tool], call.args) if question.offers_always else None,
        agent=call.agent,
        call=call.id,
        asked=time.time(),
        asked_in=visit.server_run,
    )
    return Verdict(replace(call, status="waiting", approval=approval.id), approval)


def _preview(visit: Visit, tool: AnyTool, call: CallRecord, valid: Valid, effect: Effect) -> str:
    try:
        own: Any = consult(visit, tool, tool.preview, valid) if tool.preview else None
    except Exception as error:
        return f"{_listed(call, tool)}\n\nThe tool's own preview failed: {describe(error)}"
    return as_text(own) if own else effect.preview or _listed(call, tool)


def _listed(call: CallRecord, tool: AnyTool | None) -> str:
    """Values stand as JSON, so that one argument cannot pose as two."""
    lines = [
        f"  {to_json(name)[1:-1]}: {to_json(value)}{'' if name in call.args else ' (default)'}"
        for name, value in (with_defaults(tool, call.args) if tool else call.args).items()
        if name in call.args or value not in (None, "", [], {})
    ]
    return "\n".join([call.tool, *lines])
