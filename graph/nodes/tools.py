"""The tools node: runs reads side by side and writes in order, each on the store's word alone."""

import math
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from typing import Any

from langchain_core.messages import RemoveMessage, ToolCall, ToolMessage
from langgraph.types import Command

from handrail.base.background import in_thread, wait_for
from handrail.base.errors import AlreadyDecided, InvalidDecision, NotFound, StoreError, ThreadBusy
from handrail.base.notes import notes_on
from handrail.base.records import replace
from handrail.base.text import clip
from handrail.gate.answers import read_decision
from handrail.gate.decisions import record
from handrail.gate.execution import Outcome, perform
from handrail.gate.messages import closing_message, result_event, result_message
from handrail.gate.recording import record_late_result
from handrail.gate.replays import OFF_BRANCH, for_this_branch, id_in_messages, mark_told, wrote_on_another_branch
from handrail.gate.review import Verdict, ask_again, review, review_unknown
from handrail.graph.node import Next, Visit
from handrail.graph.nodes.retry import after_success
from handrail.graph.request.history import last_exchange
from handrail.prompts import render
from handrail.store.calls import NOT_STARTED, CallRecord
from handrail.tools.definition.arguments import Valid

GRACE_SECONDS = 2.0
"""How long Ctrl-C waits for a write that has started, so that its outcome is known."""


def tools(visit: Visit) -> Next:
    _record_answers(visit)
    reply, earlier = last_exchange(visit.state["messages"])
    # A client can add a result of its own, as Agent Chat UI does. The record says what a call did.
    foreign = [RemoveMessage(str(message.id)) for message in earlier if not notes_on(message)]
    earlier = [message for message in earlier if notes_on(message)]
    answered = {message.tool_call_id for message in earlier}
    batch = _Batch(visit, [call for call in reply.tool_calls if call["id"] not in answered])
    batch.run()
    update = {
        "messages": [*foreign, *batch.results],
        "status": "running",
        **visit.changes(answers=[], questions=batch.questions()),
    }
    if batch.questions():
        turn = {**visit.turn, "last": (batch.results or visit.state["messages"])[-1].id}
        return Command(goto="approval", update=update | {"status": "waiting", "turn": turn})
    if counted := after_success(visit, reply, [*earlier, *batch.results]):
        return Command(goto="model", update=update | {"turn": counted})
    return Command(goto="retry", update=update)


def _record_answers(visit: Visit) -> None:
    for answer in visit.state.get("answers") or ():
        # Whatever is refused here, the store says what holds: an earlier decision, or an open question.
        with suppress(AlreadyDecided, InvalidDecision, NotFound):
            approval = visit.kit.store.approvals.get(answer["approval"])
            if approval.thread == visit.thread:
                record(visit, approval, read_decision(answer["decision"]), answer["run"])


class _Batch:
    """The calls of one reply that have no result yet."""

    def __init__(self, visit: Visit, wanted: Sequence[ToolCall]) -> None:
        self._visit = visit
        self._store = visit.kit.store
        self._wanted = {str(call["id"]): call for call in wanted}
        found = self._store.calls.get(visit.thread, list(self._wanted))
        # State can be edited, as in Studio. Only a call that stands as it was reviewed can run.
        self._calls = {
            id: for_this_branch(visit, call)
            for id, call in found.items()
            if call.tool == self._wanted[id]["name"] and (call.edited or call.args == self._wanted[id]["args"])
        }
        self._images: dict[str, Sequence[dict[str, Any]]] = {}
        self.results: list[ToolMessage] = []

    def questions(self) -> list[str]:
        return [str(call.approval) for call in self._calls.values() if call.status == "waiting"]

    def run(self) -> None:
        """Goes through the calls in the model's order, and stops at one that needs a person."""
        if self.questions():
            return
        reads: list[tuple[CallRecord, Valid]] = []
        for id, wanted in self._wanted.items():
            call = self._calls.get(id)
            if call and call.risk != "read":
                self._read(reads)
            call, valid = self._clear(call) if call else (None, None)
            if call and valid and call.risk == "read":
                reads.append((call, valid))
                continue
            self._read(reads)
            if call and valid:
                self._visit.check_stop()
                # On a thread of its own, so that Ctrl-C cannot come between the write and its record.
                call = _see_through(in_thread(self._write, call, valid))
            if call and call.status == "waiting":
                return
            call, images = call and replace(call, id=id), self._images.get(id)
            self._report(
                result_message(call, None, images) if call and images else closing_message(id, wanted["name"], call)
            )
        self._read(reads)
        mark_told(self._visit, list(self._calls.values()))

    def _clear(self, call: CallRecord) -> tuple[CallRecord, Valid | None]:
        """Review a call as things stand now. It comes back with its arguments if it may start."""
        if call.status == "running":
            with self._store.leases.hold(call.thread, call.id):  # it was free, so the write's runner has died
                return self._doubt(call, "its run was stopped before it ended"), None
        if call.status not in ("ready", "approved") and not call.lost_its_result:
            return call, None
        verdict = review(self._visit, call)
        if verdict.valid and call.status == "ready" and verdict.call.risk != "read" and self._off_branch:
            verdict = ask_again(self._visit, call, OFF_BRANCH)
        return (verdict.call, verdict.valid) if verdict.valid else (self._save(call, verdict), None)

    @cached_property
    def _off_branch(self) -> bool:
        return wrote_on_another_branch(self._visit)

    def _write(self, call: CallRecord, valid: Valid) -> CallRecord:
        with ExitStack() as lease:
            lease.enter_context(self._store.leases.hold(call.thread, call.id))
            again, call = call.doubtful, self._kept(self._store.calls.claim(call))
            outcome = perform(self._visit, call, valid)
            if again and outcome.status == "error" and not outcome.doubtful:  # it says nothing of the first attempt
                doubt = render("results/still_unknown")
                outcome = replace(outcome, text=f"{outcome.text}\n{doubt}", doubtful=True)
            self._images[id_in_messages(call)] = outcome.images
            try:
                call = self._settle(call, outcome)
            except (StoreError, ThreadBusy) as error:  # this is the only place where the outcome is still known
                raise type(error)(
                    f"{error} The {call.tool} call had already run ({outcome.status}: {clip(outcome.text, 200)}), "
                    f"but is on record as unknown. Resume thread {call.thread}, and say what happened."
                ) from error
            if outcome.late:  # it keeps its lease for as long as it runs, so that nobody can start it again
                outcome.late.add_done_callback(partial(record_late_result, self._store, call, lease.pop_all()))
            return call

    def _settle(self, call: CallRecord, outcome: Outcome) -> CallRecord:
        if outcome.status == "unknown":
            running = outcome.late is not None and not outcome.late.done()
            return self._doubt(call, f"{outcome.text}, and was still running then" if running else outcome.text)
        with self._store.transaction(call.thread):
            if outcome.doubtful:
                self._skip_writes_after(call)
            ended = {"result": outcome.text, "doubtful": outcome.doubtful, **outcome.ending(call)}
            return self._kept(self._store.calls.move(call, **ended))

    def _read(self, reads: list[tuple[CallRecord, Valid]]) -> None:
        """Run the reads gathered so far, side by side, and empty the list."""
        if not reads:
            return
        started = self._store.now()
        others = [in_thread(perform, self._visit, *read) for read in reads[1:]]
        for (call, valid), future in zip(reads, [None, *others], strict=False):
            if future:
                wait_for(future, math.inf)
            outcome = future.result() if future else perform(self._visit, call, valid)
            # A read that needed a yes keeps its result, so that a replay cannot spend the yes again.
            kept = outcome.text if call.approval else None
            ended = {"started": started, "result": kept, **outcome.ending(call)}
            call = self._kept(self._store.calls.move(call, **ended))
            self._report(result_message(replace(call, id=id_in_messages(call)), outcome.text, outcome.images))
        reads.clear()

    def _doubt(self, call: CallRecord, cause: str) -> CallRecord:
        verdict = review_unknown(self._visit, call, cause)
        with self._store.transaction(call.thread, durable=True):
            self._skip_writes_after(call)
            return self._save(call, verdict)

    def _skip_writes_after(self, call: CallRecord) -> None:
        for later in list(self._calls.values()):
            if later.position > call.position and later.risk != "read" and later.status in NOT_STARTED:
                self._kept(self._store.calls.move(later, status="skipped", result=render("results/after_doubt")))

    def _save(self, call: CallRecord, verdict: Verdict) -> CallRecord:
        changes = {name: getattr(verdict.call, name) for name in ("status", "result", "approval", "risk", "basis")}
        with self._store.transaction(call.thread):
            if verdict.question:
                self._store.approvals.add(verdict.question)
            return self._kept(self._store.calls.move(call, **changes))

    def _kept(self, call: CallRecord | None) -> CallRecord:
        if call is None:
            raise ThreadBusy(f"Thread {self._visit.thread} is running elsewhere, and that run has taken over.")
        self._calls[id_in_messages(call)] = call
        return call

    def _report(self, message: ToolMessage) -> None:
        self.results.append(message)
        self._visit.emit(result_event(message))


def _see_through(write: Future[CallRecord]) -> CallRecord:
    try:
        wait_for(write, math.inf)
    except KeyboardInterrupt:
        wait_for(write, GRACE_SECONDS)
        raise
    return write.result()
