"""Studio and `get_state_history` can run a thread again from an earlier step. Such a replay asks again."""

from dataclasses import replace

from langchain_core.messages import AIMessage

from handrail.gate.review import Verdict, ask_again
from handrail.graph.node import Visit
from handrail.store.calls import CallRecord

_AGAIN = "+"
"""Each replay of a call has its own record, whose id is one of these longer."""
OFF_BRANCH = "This is a replay: a write of this turn has run that the conversation no longer shows. No waiver holds."


def id_in_messages(call: CallRecord) -> str:
    return call.id.rstrip(_AGAIN)


def for_this_branch(visit: Visit, call: CallRecord) -> CallRecord:
    """The call's record; or a new one with a new question, if the thread has already been past it."""
    store = visit.kit.store
    while visit.replayable and _is_past(visit, call):
        id = call.id + _AGAIN
        if id not in store.calls.get(call.thread, [id]):
            verdict = _repeat(visit, call, id)
            with store.transaction(call.thread, durable=True):
                if id not in store.calls.get(call.thread, [id]):  # another run may have been first
                    store.calls.add(verdict.call)
                    if verdict.question:
                        store.approvals.add(verdict.question)
        call = store.calls.get(call.thread, [id])[id]
    return call


def mark_told(visit: Visit, calls: list[CallRecord]) -> None:
    """From now on, only this same step gets these results: that is a recovery, and any other a replay."""
    sensitive = [call for call in calls if _is_sensitive(call) and call.status != "invalid" and not call.told_in]
    if visit.replayable and sensitive:
        with visit.kit.store.transaction(visit.thread):
            for call in sensitive:
                visit.kit.store.calls.move(call, told_in=visit.task)


def wrote_on_another_branch(visit: Visit) -> bool:
    """Asked anew, a model may word its call differently, so the call itself need not look like a repeat."""
    if not visit.replayable:
        return False
    replies = (message for message in visit.state["messages"] if isinstance(message, AIMessage))
    shown = {made["id"] for reply in replies for made in reply.tool_calls}
    _, checkpoint, namespace = visit.place
    return any(
        call.started and call.risk != "read" and call.agent == visit.kit.name and id_in_messages(call) not in shown
        for call in visit.kit.store.calls.of_thread(visit.thread, visit.turn["id"])
        if call.checkpoint != checkpoint or call.namespace == namespace  # not a subgraph that runs beside us
    )


def _is_past(visit: Visit, call: CallRecord) -> bool:
    left_behind = call.status in ("skipped", "unknown") and call.result is None
    return left_behind or call.told_in not in (None, visit.task)


def _is_sensitive(call: CallRecord) -> bool:
    return call.risk != "read" or call.approval is not None


def _repeat(visit: Visit, call: CallRecord, id: str) -> Verdict:
    root, checkpoint, namespace = visit.place
    new = replace(call, id=id, root=root, checkpoint=checkpoint, namespace=namespace, created=visit.kit.store.now())
    new = replace(new, status="ready", approval=None, doubtful=False, started=None, seconds=None)
    new = replace(new, result=None, told_in=None)
    if not _is_sensitive(call):
        return Verdict(new)
    before = "may already have run" if call.doubtful else "has already run" if call.started else "did not run"
    return ask_again(visit, new, f"This is a replay of an earlier step, after which this call {before}.")
