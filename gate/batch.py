"""Runs the calls of one reply: reads side by side, and writes in order, each claimed in the store first.

Graph state can be edited, forked and replayed, so it is never trusted with a yes. A call's row moves from `approved`
to `running` by compare-and-swap, and only that move starts a write.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property, partial

from langchain_core.messages import ToolCall, ToolMessage

from handrail.base.background import Stopped
from handrail.base.errors import InvalidDecision, StoreError, ThreadBusy
from handrail.base.langgraph_internals import forget_resume_value
from handrail.base.steps import Steps, Wait, start_steps, steps_in_thread
from handrail.base.text import clip
from handrail.gate import recording, replays
from handrail.gate.context import GateContext
from handrail.gate.decisions import save_edit, with_deferred_edit
from handrail.gate.execution import Execution
from handrail.gate.independent import may_run_ahead
from handrail.gate.messages import result_message
from handrail.gate.outcome import Outcome, as_text
from handrail.gate.policy.caps import cap_objection, spend
from handrail.gate.policy.risk import Question
from handrail.gate.review import Verdict, ask, review, review_unknown
from handrail.gate.subagents import SubagentPaused, close_killed_within, close_within, questions_of
from handrail.prompts import render
from handrail.store.calls import NOT_STARTED, CallRecord
from handrail.tools.definition.arguments import ValidatedArguments

GRACE_SECONDS = 2.0
"""How long Ctrl-C waits for a write that has started, so that its outcome is known."""
_EDIT_DID_NOT_RUN = (
    "it is not known how it ended. The edited call did not run, since that yes does not cover it. "
    "Other arguments need a new call"
)


@dataclass(eq=False)
class Slot:
    """One call of the reply, and how far it has come."""

    tool_call: ToolCall
    record: CallRecord | None
    """None for a call that the store does not know as it stands, which never runs."""
    outcome: Outcome | None = None
    result: ToolMessage | None = None


class Batch:
    def __init__(self, context: GateContext, slots: Sequence[Slot], *, on_pool: bool = False) -> None:
        """`on_pool` says that the caller gives the steps to `start_steps`, and not to `run_steps`."""
        self._context, self._store, self._slots, self._on_pool = context, context.store, slots, on_pool
        self._resumed: Slot | None = None
        """The paused call whose interrupt was shown, and to which a plain resume value therefore goes."""

    def questions(self) -> list[str]:
        """The ids of the approvals that the calls, and their sub-agents, wait for."""
        return questions_of(self._store, [slot.record for slot in self._slots if slot.record])

    def run(self, slots: Sequence[Slot]) -> Steps[None]:
        """Give each slot its result, in order. Stops at a call that needs a person.

        Raises `GraphInterrupt` if a tool calls `interrupt()` in a hosted thread.
        """
        self._resumed = next((slot for slot in slots if slot.record and slot.record.status == "paused"), None)
        if self._resumed:
            forget_resume_value(self._context.config, self._context.loop)
        reads: list[tuple[Slot, CallRecord, ValidatedArguments]] = []
        for slot in slots:
            if slot.record and slot.record.risk != "read" and not (yield from self._run_reads(reads)):
                return
            call, valid = self._clear(slot, slot.record) if slot.record else (None, None)
            if call and valid and call.risk == "read":
                reads.append((slot, call, valid))
                continue
            if not (yield from self._run_reads(reads)):
                return
            if call and valid:
                yield from self._write(slot, call, valid)
            if not self._finish(slot):
                return
        if (yield from self._run_reads(reads)):
            replays.mark_told(self._context, [slot.record for slot in slots if slot.record])

    def run_ahead(self) -> Steps[None]:
        """Run the writes that need not wait for the open questions. `run` later reads their results from the store."""
        while ahead := may_run_ahead(self._context.gate, (slot.record for slot in self._slots)):
            slot = next(slot for slot in self._slots if slot.record and slot.record.id == ahead[0])
            assert slot.record
            call, valid = self._clear(slot, slot.record)
            if valid and call.risk == "read":  # its effect has changed since it was reviewed
                return
            if valid:
                yield from self._write(slot, call, valid)
            if slot.outcome and slot.outcome.reraise:
                raise slot.outcome.reraise

    def execute(self, execution: Execution, call: CallRecord, valid: ValidatedArguments) -> Steps[Outcome]:
        """Run a call that is allowed, and claimed if it is a write. The middleware wraps this in the agent's others."""
        return execution.run(valid)

    def save(self, slot: Slot, verdict: Verdict) -> CallRecord:
        """Store a new verdict on the slot's call."""
        assert slot.record
        changes = {name: value for name, value in vars(verdict.call).items() if value != getattr(slot.record, name)}
        with self._store.transaction(verdict.call.thread):
            if verdict.question:
                self._store.approvals.add(verdict.question)
            return self._keep(slot, self._store.calls.move(slot.record, **changes | {"status": verdict.call.status}))

    def _clear(self, slot: Slot, call: CallRecord) -> tuple[CallRecord, ValidatedArguments | None]:
        """Review a call as things stand now. It comes back with its arguments if it may start."""
        if call.status == "running":
            with self._store.leases.hold(call.thread, call.id):  # it was free, so the write's runner has died
                return self._ask_what_happened(slot, call, "its run was stopped before it ended"), None
        if call.status not in ("ready", "approved", "paused") and not call.lost_its_result:
            return call, None
        try:
            edited = with_deferred_edit(self._context, call)
        except InvalidDecision as error:
            return self.save(slot, review(self._context, call, must_ask=str(error))), None
        if edited is not call and not call.doubtful:  # otherwise it is saved with the claim
            call = edited = self._keep(slot, save_edit(self._store, edited))
        verdict = review(self._context, edited)
        if edited is not call and not verdict.valid:
            verdict = review_unknown(self._context, call, _EDIT_DID_NOT_RUN)
        if verdict.valid and call.status == "ready" and verdict.call.risk != "read" and self._is_replay:
            verdict = review(self._context, call, must_ask=replays.OFF_BRANCH)
        return (verdict.call, verdict.valid) if verdict.valid else (self.save(slot, verdict), None)

    @cached_property
    def _is_replay(self) -> bool:
        return replays.wrote_on_another_branch(self._context)

    def _start(self, slot: Slot, call: CallRecord, valid: ValidatedArguments) -> Steps[Outcome]:
        execution = Execution(self._context, call, slot.tool_call["id"], resumed=slot is self._resumed)
        return self.execute(execution, call, valid)

    def _write(self, slot: Slot, call: CallRecord, valid: ValidatedArguments) -> Steps[None]:
        """Run a write away from the caller's thread, so that Ctrl-C cannot come between it and its record."""
        if self._context.stop.is_set():
            raise Stopped
        if self._on_pool:
            return (yield from self._run_write(slot, call, valid))
        write = steps_in_thread(self._run_write(slot, call, valid))
        try:
            yield Wait(write)
        except KeyboardInterrupt:
            yield Wait(write, GRACE_SECONDS)
            raise
        return write.result()

    def _run_write(self, slot: Slot, call: CallRecord, valid: ValidatedArguments) -> Steps[None]:
        with ExitStack() as lease:
            lease.enter_context(self._store.leases.hold(call.thread, call.id))
            if not (claimed := self._claim(slot, call)):
                return
            again, call = call.doubtful, claimed
            outcome = yield from self._start(slot, call, valid)
            if again and outcome.status == "error" and not outcome.doubtful:  # it says nothing of the first attempt
                outcome = replace(outcome, text=f"{outcome.text}\n{render('results/still_unknown')}", doubtful=True)
            try:
                call = self._record_write(slot, call, outcome)
            except (StoreError, ThreadBusy) as error:  # this is the only place where the outcome is still known
                raise type(error)(
                    f"{error} The {call.tool} call had already run ({outcome.status}: {clip(outcome.text, 200)}), "
                    f"but is on record as unknown. Resume thread {call.thread}, and say what happened."
                ) from error
            if outcome.late:  # it keeps its lease for as long as it runs, so that nobody can start it again
                outcome.late.add_done_callback(partial(recording.record_late, self._context, call, lease.pop_all()))

    def _claim(self, slot: Slot, call: CallRecord) -> CallRecord | None:
        """Spend the call's yes or its waiver. Returns None, and asks, if another run has just used up its cap."""
        tool = self._context.gate.tools[call.tool]
        with self._store.transaction(call.thread, durable=True):
            if slot.record and slot.record.args != call.args:
                self._keep(slot, save_edit(self._store, call))
            if not (tool.cap and call.status == "ready") or spend(self._context.gate, tool, call):
                return self._keep(slot, self._store.calls.claim(call))
        objection = cap_objection(self._context.gate, tool, call) or Question(f"{tool.name} had reached its limit.")
        self.save(slot, review(self._context, call, must_ask=objection.reason))
        return None

    def _record_write(self, slot: Slot, call: CallRecord, outcome: Outcome) -> CallRecord:
        if outcome.status == "unknown":
            return self._ask_what_happened(slot, call, outcome.text)
        with self._store.transaction(call.thread):
            if outcome.doubtful:
                self._skip_writes_after(call)
            return self._record(slot, call, outcome)

    def _run_reads(self, reads: list[tuple[Slot, CallRecord, ValidatedArguments]]) -> Steps[bool]:
        """Run the reads side by side, and empty the list. Returns False if one of them waits for a person."""
        if not reads:
            return True
        start = start_steps if self._on_pool else steps_in_thread
        started, others = self._store.now(), [start(self._start(*read)) for read in reads[1:]]
        going_on = True
        for (slot, call, valid), future in zip(reads, [None, *others], strict=True):
            if future:
                yield Wait(future)
            outcome = future.result() if future else (yield from self._start(slot, call, valid))
            self._record(slot, call.changed(started=started), outcome)
            if going_on := going_on and outcome.status != "paused" and not outcome.reraise:
                self._finish(slot)
        rest = [slot for slot, _, _ in reads if not slot.result]
        reads.clear()
        return all(map(self._finish, rest))

    def _record(self, slot: Slot, call: CallRecord, outcome: Outcome) -> CallRecord:
        slot.outcome = outcome
        if isinstance(outcome.reraise, SubagentPaused):
            slot.outcome = None
        if outcome.status != "paused" or not slot.outcome or self._context.hosted:
            return self._keep(slot, recording.record(self._context, call, outcome))
        # `Agent` has no interrupts, so the tool's question goes to the inbox.
        shown = "\n".join(as_text(each.value) for raised in getattr(outcome.reraise, "args", ()) for each in raised)
        slot.outcome = None
        with self._store.transaction(call.thread):
            call = self._keep(slot, recording.record(self._context, call, outcome))
            return self.save(slot, ask(self._context, call, Question(f"{call.tool} needs an answer."), shown))

    def _finish(self, slot: Slot) -> bool:
        """Give the slot its result. Returns False if its call waits for a person."""
        call = slot.record
        if slot.outcome and slot.outcome.reraise:
            raise slot.outcome.reraise
        if call and call.status in ("waiting", "paused"):
            return False
        killed = close_killed_within(self._store, call) if call else []
        if call and (killed or call.status in ("error", "invalid")):
            close_within(self._store, call)
        if call and not slot.outcome:
            slot.outcome = recording.recorded_outcome(self._context, call)
        slot.result = result_message(slot.tool_call["id"], slot.tool_call["name"], call, slot.outcome, killed)
        if self._context.on_result:
            self._context.on_result(slot.result)
        return True

    def _ask_what_happened(self, slot: Slot, call: CallRecord, cause: str) -> CallRecord:
        verdict = review_unknown(self._context, call, cause)
        with self._store.transaction(call.thread, durable=True):
            self._skip_writes_after(call)
            return self.save(slot, verdict)

    def _skip_writes_after(self, call: CallRecord) -> None:
        for slot in self._slots:
            later = slot.record
            if later and later.position > call.position and later.risk != "read" and later.status in NOT_STARTED:
                self._keep(slot, self._store.calls.move(later, status="skipped", result=render("results/after_doubt")))

    def _keep(self, slot: Slot, moved: CallRecord | None) -> CallRecord:
        """Take over what a compare-and-swap returned. None means that another run came first."""
        if moved is None:
            raise ThreadBusy(f"Thread {self._context.thread} is running elsewhere, and that run has taken over.")
        slot.record = moved
        return moved
