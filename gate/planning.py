"""Gives each call of a reply a record: its valid arguments, and whether it needs a person."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from handrail.base.errors import choices
from handrail.base.text import clip
from handrail.gate.context import GateContext, Position
from handrail.gate.review import Verdict, review
from handrail.gate.validation import check_arguments, feedback_on
from handrail.prompts import render
from handrail.store.calls import CallRecord
from handrail.tools.definition.arguments import InvalidArguments

MAX_CALLS = 256


@dataclass(frozen=True)
class ProposedCall:
    id: str
    """The id for its record."""
    tool: str
    args: dict[str, object]
    repairs: Sequence[str] = ()
    """What it took to read the call from the reply."""
    problem: str | None = None
    """Feedback for the model, where the caller already knows that the call must not run."""


def plan(context: GateContext, proposed: Sequence[ProposedCall]) -> list[Verdict]:
    """Validate and review a reply's calls. This runs the tools' hooks, and stores nothing."""
    verdicts: list[Verdict] = []
    writes: set[str] = set()
    created = context.store.now()
    for position, proposal in enumerate(proposed):
        verdict = Verdict(call := validated(context, proposal, position, created))
        if call.status == "ready":
            reviewed = review(context, call, twin=call.signature in writes)
            # A call may only become valid through a write before it. It is reviewed again just before it runs.
            verdict = verdict if writes and reviewed.call.status == "invalid" else reviewed
        if verdict.call.risk != "read" and verdict.call.status != "invalid":
            writes.add(call.signature)
        verdicts.append(verdict)
    return verdicts


def save_plan(context: GateContext, verdicts: Sequence[Verdict]) -> None:
    """Store the calls and their questions. Call it within a transaction of the thread."""
    close_left_behind(context)
    for verdict in verdicts:
        context.store.calls.add(verdict.call)
    for verdict in verdicts:
        if verdict.question:
            context.store.approvals.add(verdict.question)


def close_left_behind(context: GateContext, *, whole_step: bool = False) -> None:
    """Close the calls that the thread has moved on from, and withdraw their questions.

    Those of the other nodes in this step stay open, unless the `whole_step` is given up.
    """
    store, position = context.store, context.position
    store.leases.confirm(context.thread)
    place = position.checkpoint, position.namespace, context.parent_call
    keep = []
    if context.hosted and not whole_step:
        if not (waiting := store.calls.open_in(context.thread)):
            return
        keep = [call.id for call in waiting if is_of_parallel_task(context, call)]
    if store.calls.close_open(context.thread, context.gate.name, context.root, *place, keep=keep):
        store.approvals.withdraw_unneeded(context.thread)


def task_of(context: GateContext) -> str | None:
    """The value for `CallRecord.task`."""
    return f"{context.position.task} {Position.of(context.config).task}" if context.hosted else None


def is_of_parallel_task(context: GateContext, call: CallRecord) -> bool:
    """Whether another task of this very step has made the call, as after a `Send`."""
    return (call.task or "").startswith(f"{context.position.task} ") and call.task != task_of(context)


def validated(context: GateContext, proposal: ProposedCall, position: int, created: float) -> CallRecord:
    """Return the call's record: `ready`, or `invalid` with feedback for the model."""
    call = CallRecord(
        thread=context.thread,
        id=proposal.id,
        agent=context.gate.name,
        turn=context.turn,
        root=context.root,
        checkpoint=context.position.checkpoint,
        namespace=context.position.namespace,
        created=created,
        position=position,
        tool=proposal.tool,
        args=proposal.args,
        repairs=list(proposal.repairs),
        trust="neutral",
        user=context.user,
        hosted=context.outermost.hosted,
        parent=context.parent_call,
        task=task_of(context),
    )
    tools, problem = context.gate.tools, proposal.problem
    if position >= MAX_CALLS:
        problem = render("feedback/too_many_calls", most=MAX_CALLS)
    if (tool := tools.get(call.tool)) is None:
        problem = problem or render("feedback/unknown_tool", name=clip(call.tool, 100), tools=choices(call.tool, tools))
        call = call.changed(tool=re.sub(r"[^A-Za-z0-9_-]", "_", call.tool[:64]) or "unnamed")  # as providers demand
    elif not problem:
        try:
            args, given, signature, repairs = check_arguments(tool, proposal.args)
        except InvalidArguments as error:
            problem = feedback_on(tool, error)
        else:
            call = call.changed(args=args, given=given, signature=signature, proposed=signature, risk=tool.risk)
            return call.changed(repairs=[*call.repairs, *repairs], source=tool.source)
    return call.changed(status="invalid", result=problem)
