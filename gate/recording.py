"""Stores how a call ended, so that a step that runs again gets the same result without running the call."""

import logging
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from dataclasses import fields
from typing import Any

from langgraph.types import Command

from handrail.base.errors import StoreError
from handrail.gate.context import GateContext
from handrail.gate.outcome import Outcome
from handrail.gate.saved_values import pack, unpack
from handrail.gate.taint.sources import result_of_tool
from handrail.store.calls import CallRecord


def record(context: GateContext, call: CallRecord, outcome: Outcome) -> CallRecord | None:
    """Return the call as it is now stored, or None if another run has moved it on."""
    changes: dict[str, Any] = {
        "status": outcome.status,
        "started": call.started,
        "seconds": outcome.seconds,
        "trust": "untrusted" if outcome.quotes_outsider else call.trust,
    }
    if outcome.status == "paused":
        changes |= {"doubtful": False, "answers": [pack(answer, context) for answer in outcome.answers]}
    elif call.is_sensitive:  # any other read can simply run again
        changes |= {"doubtful": outcome.doubtful, "result": outcome.text}
        own = [outcome.intact_blocks, outcome.additional_kwargs]
        if outcome.artifact is not None or (context.hosted and (outcome.commands or any(own))):
            commands = [{f.name: getattr(each, f.name) for f in fields(each)} for each in outcome.commands]
            commands = commands if context.hosted else []
            with suppress(Exception):  # the graph could not save it either, and the write has to go on record
                changes["output"] = pack(
                    [outcome.artifact, commands, *(own if context.hosted and any(own) else ())], context
                )
    if outcome.status == "error" and not outcome.doubtful:
        context.store.spending.refund(call)
    if outcome.private:  # a result that is read back from the record has no such note
        context.store.marks.add(context.thread, context.root, "private", result_of_tool(call.tool))
    return context.store.calls.move(call, **changes)


def recorded_outcome(context: GateContext, call: CallRecord) -> Outcome | None:
    """Return the outcome of a call that ran earlier, if it had more to it than text."""
    if not call.output:
        return None
    artifact, commands, *own = unpack(call.output, context)
    blocks, kwargs = own or ((), {})
    return Outcome(
        "done",
        call.result or "",
        artifact=artifact,
        commands=[Command(**saved) for saved in commands],
        blocks=blocks,
        additional_kwargs=kwargs,
    )


def record_late(context: GateContext, started: CallRecord, lease: ExitStack, ended: Future[Outcome]) -> None:
    """Record a write that has ended after its timeout, close the question about it, and release its lease."""
    outcome, store = ended.result(), context.store
    with lease:
        if outcome.doubtful or outcome.status == "paused":  # a person still has to say what happened
            return
        try:
            with store.transaction(started.thread, durable=True):
                for call in store.calls.get(started.thread, [started.id]).values():
                    record(context, call, outcome)
                    store.approvals.settle(str(call.approval), happened=outcome.status == "done")
        except StoreError as error:
            logging.getLogger("handrail").error("%s ended late with %r. %s", started.tool, outcome.text, error)
