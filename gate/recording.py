"""A write that outlives its timeout: it cannot be repeated while it runs, and its end goes on record."""

import logging
from concurrent.futures import Future
from contextlib import ExitStack

from handrail.base.errors import StoreError
from handrail.gate.execution import Outcome
from handrail.store import Store
from handrail.store.calls import CallRecord


def record_late_result(store: Store, started: CallRecord, lease: ExitStack, ended: Future[Outcome]) -> None:
    """Record how the write ended, close the question about it, and release its lease."""
    outcome = ended.result()
    with lease:
        if outcome.doubtful:  # it failed midway, so a person still has to say what happened
            return
        try:
            with store.transaction(started.thread, durable=True):
                for call in store.calls.get(started.thread, [started.id]).values():
                    store.calls.move(call, result=outcome.text, doubtful=False, **outcome.ending(call))
                    store.approvals.settle(str(call.approval), happened=outcome.status == "done")
        except StoreError as error:
            logging.getLogger("handrail").error("%s ended late with %r. %s", started.tool, outcome.text, error)
