"""Studio and `get_state_history` can run a thread again from an earlier step. Such a replay asks again."""

from collections.abc import Mapping, Sequence
from itertools import dropwhile

from handrail.gate.context import GateContext
from handrail.gate.planning import is_of_parallel_task, task_of
from handrail.gate.review import Verdict, review
from handrail.store.calls import CallRecord

OFF_BRANCH = "This is a replay: a write of this turn has run that the conversation no longer shows. No waiver holds."
_AGAIN = "+"
"""Each replay of a call has its own record, whose id is one of these longer."""


def for_this_branch(context: GateContext, call: CallRecord) -> CallRecord:
    """Return the call's record; or a new one with a new question, if the thread has already been past it."""
    store = context.store
    while context.hosted and _is_past(context, call):
        id = call.id + _AGAIN
        if id not in store.calls.get(call.thread, [id]):
            verdict = _repeat(context, call, id)
            with store.transaction(call.thread, durable=True):
                if id not in store.calls.get(call.thread, [id]):  # another run may have been first
                    _close_other_branch(context, call)
                    store.calls.add(verdict.call)
                    if verdict.question:
                        store.approvals.add(verdict.question)
        call = store.calls.get(call.thread, [id])[id]
    return call


def mark_told(context: GateContext, calls: Sequence[CallRecord]) -> None:
    """Note the step that has passed these results on. If it runs again that is a recovery, and any other a replay."""
    sensitive = [call for call in calls if call.is_sensitive and call.status != "invalid" and not call.told_in]
    if context.hosted and sensitive:
        with context.store.transaction(context.thread):
            for call in sensitive:
                context.store.calls.move(call, told_in=context.position.task)


def wrote_on_another_branch(context: GateContext) -> bool:
    """Whether this turn has made a write that its messages do not show.

    A model that is asked anew may word its call differently, so the call itself need not look like a repeat.
    """
    if not (context := context.outermost).hosted:
        return False
    shown, (_, checkpoint, namespace) = context.ids_in_thread(), context.position
    calls = context.store.calls.of_thread(context.thread, context.turn)
    by_id = {call.id: call for call in calls}
    if not context.shows_whole_turn:  # a summary has replaced its beginning
        calls = list(dropwhile(lambda call: call.id.rstrip(_AGAIN) not in shown, calls))
    return any(
        call.agent == context.gate.name
        and call.id.rstrip(_AGAIN) not in shown
        and not is_of_parallel_task(context, call)
        for call in (_outermost(each, by_id) for each in calls if each.started and each.risk != "read")
        # Not those of a sub-agent or its caller, nor of a subgraph that runs beside this one.
        if call.namespace == namespace
        or (
            call.checkpoint != checkpoint
            and call.namespace.count(":") == namespace.count(":")
            and not context.delegated
        )
    )


def _close_other_branch(context: GateContext, call: CallRecord) -> None:
    """Close the calls that the replay leaves behind. Those of its own reply and step stay open, and keep any yes."""
    store, (_, checkpoint, namespace) = context.store, context.position
    ids = context.record_ids(context.reply) if context.reply else []
    waiting = store.calls.open_in(call.thread)
    own = [each.id for each in waiting if each.id.rstrip(_AGAIN) in ids or is_of_parallel_task(context, each)]
    store.calls.close_open(call.thread, context.gate.name, context.root, checkpoint, namespace, keep=own)
    store.approvals.withdraw_unneeded(call.thread)


def _outermost(call: CallRecord, by_id: Mapping[str, CallRecord]) -> CallRecord:
    """The messages show a sub-agent's write only as the call of that agent."""
    return _outermost(by_id[call.parent], by_id) if call.parent and call.parent in by_id else call


def _is_past(context: GateContext, call: CallRecord) -> bool:
    left_behind = call.status in ("skipped", "unknown") and call.result is None
    return left_behind or call.told_in not in (None, context.position.task)


def _repeat(context: GateContext, call: CallRecord, id: str) -> Verdict:
    _, checkpoint, namespace = context.position
    new = call.changed(
        id=id, root=context.root, checkpoint=checkpoint, namespace=namespace, created=context.store.now()
    )
    new = new.changed(status="ready", approval=None, doubtful=False, started=None, seconds=None)
    new = new.changed(result=None, output=None, answers=None, told_in=None, task=task_of(context))
    if not call.is_sensitive:
        return Verdict(new)
    before = "may already have run" if call.doubtful else "has already run" if call.started else "did not run"
    return review(context, new, must_ask=f"This is a replay of an earlier step, after which this call {before}.")
