"""Takes the calls of one reply through the gate, within one step of a user's graph.

The step runs again from its top after each interrupt. So it keeps nothing itself: the store says how far it has come.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from langchain_core.messages import AnyMessage, ToolCall, ToolMessage
from langgraph.errors import GraphInterrupt
from langgraph.types import Command, Interrupt

from handrail.base.errors import AlreadyDecided, SetupError
from handrail.base.langgraph_internals import (
    checkpointer_of,
    forget_resume_value,
    resume_values,
    saved_interrupts,
    take_resume_value,
)
from handrail.base.langgraph_loop import GraphRun
from handrail.base.notes import notes_on
from handrail.gate.adapters.run_lease import hold_thread
from handrail.gate.answers import ids_in
from handrail.gate.batch import Batch, Slot
from handrail.gate.callback import ApprovalCallback, OnApproval
from handrail.gate.context import GateContext
from handrail.gate.decisions import record_decisions
from handrail.gate.independent import may_run_ahead
from handrail.gate.interrupts import interrupt_value, open_approvals, record_answer
from handrail.gate.outcome import Outcome, answers, messages_in, with_messages, with_result
from handrail.gate.planning import ProposedCall, close_left_behind, plan, save_plan, validated
from handrail.gate.replays import for_this_branch
from handrail.gate.review import Verdict, review
from handrail.gate.taint.exposure import record_exposure
from handrail.store.approvals import Approval
from handrail.store.calls import NOT_STARTED

_CHANGED = "Its arguments have changed since the preview, so it asks again."


class Step:
    def __init__(
        self,
        context: GateContext,
        calls: Sequence[ToolCall],
        later: Sequence[AnyMessage],
        on_approval: OnApproval | None,
    ) -> None:
        """Put the reply's calls on record, or find them there, and store any decision that this run has brought.

        Args:
            calls: The reply's calls, as far as known in the form in which they would run.
            later: The messages after the reply. Another node may have answered some of its calls.
        """
        assert context.reply
        self._context, self._store = context, context.store
        self._callback = ApprovalCallback(context.store, on_approval)
        self._hint: str | None = None
        forget_resume_value(context.config, context.loop)
        if (run := GraphRun.of(context.config)) and not run.may_have_brought_answer():
            take_resume_value(context.config)  # it was meant for an earlier question
        ids, answered = context.record_ids(context.reply), {getattr(message, "tool_call_id", "") for message in later}
        found = self._store.calls.get(context.thread, ids)
        if any(call.is_sensitive for call in found.values()):
            hold_thread(context)
            found = self._store.calls.get(context.thread, ids)  # the run before may have ended only now
        wanted = {id: call for id, call in zip(ids, calls, strict=True) if id in found or call["id"] not in answered}
        self._planned = {id: call for id, call in wanted.items() if id not in found}
        self.slots = [Slot(call, found.get(id)) for id, call in wanted.items()]
        if found:
            self._take_answer()
            self._refresh()
            if on_approval and self.questions():
                self._skip_heard()
        if self._planned:
            found = self._plan()
        for id, slot in zip(wanted, self.slots, strict=True):
            slot.record = for_this_branch(context, slot.record or found[id])

    def questions(self) -> list[str]:
        return Batch(self._context, self.slots).questions()

    def may_run_ahead(self, slot: Slot) -> bool:
        """Whether this call need not wait, though others wait for a person."""
        ahead = may_run_ahead(self._context.gate, (each.record for each in self.slots)) if self.questions() else []
        return slot.record is not None and slot.record.id in ahead

    def revise(self, context: GateContext, slot: Slot, tool_call: ToolCall) -> None:
        """Judge a call anew if it is not the one on record: an edit of the state, or a middleware, has changed it."""
        call, slot.tool_call = slot.record, tool_call
        assert call
        unstarted = call.status in (*NOT_STARTED, "invalid") and not call.started
        if (call.status == "invalid" or self._planned.get(call.id) != tool_call) and (
            unstarted or call.lost_its_result
        ):
            new = validated(context, self._proposal(call.id, tool_call), call.position, call.created)
            if new.proposed != call.proposed:
                new = new.changed(approval=call.approval, sequence=call.sequence)
                asks = _CHANGED if call.approval else None
                verdict = review(context, new, must_ask=asks) if new.status == "ready" else Verdict(new)
                if verdict.call.is_sensitive:
                    hold_thread(context)
                Batch(context, self.slots).save(slot, verdict)
                self._store.approvals.withdraw_unneeded(context.thread)

    def ask(self, context: GateContext, before_pause: Callable[[], None] = lambda: None) -> None:
        """Return once no call waits for a person. Raises `GraphInterrupt` with what `on_approval` leaves open."""
        while self.questions() and (shown := self._open()):
            unasked, decided_any = self._still_open(shown), False
            while decided := self._callback.first_decision(unasked, context.loop):
                with suppress(AlreadyDecided):
                    record_decisions(context.gate, [decided], context)
                decided_any = True
            if not decided_any:
                before_pause()
                raise self._interrupt(context, self._open() or shown)

    def _still_open(self, shown: Sequence[Approval]) -> Iterator[Approval]:
        """Read each approval when its turn comes, and again after each yes that is not its last."""
        for id in (approval.id for approval in shown):
            yeses = -1
            while (now := self._store.approvals.get(id)).status == "open" and len(now.approved_by) > yeses:
                yeses = len(now.approved_by)
                yield now

    def _open(self) -> list[Approval]:
        while True:
            self._refresh()
            ids = self.questions()
            shown = [approval for approval in map(self._store.approvals.get, ids) if approval.status == "open"]
            if len(shown) == len(ids):  # or one has just been decided, or has expired
                return shown

    def _refresh(self) -> None:
        waiting = {slot.record.id: slot for slot in self.slots if slot.record and slot.record.status == "waiting"}
        for id, call in self._store.calls.get(self._context.thread, list(waiting)).items():
            waiting[id].record = call

    def _proposal(self, id: str, call: ToolCall) -> ProposedCall:
        repairs = notes_on(self._context.reply).get("repairs", {}) if self._context.reply else {}
        return ProposedCall(id, call["name"], call["args"], repairs.get(str(call["id"]), ()))

    def _plan(self) -> dict[str, Any]:
        context, ids = self._context, list(self._planned)
        tools = [context.gate.tools.get(call["name"]) for call in self._planned.values()]
        record_exposure(context, from_calls=any(t and (t.risk != "read" or t.outbound or t.effect) for t in tools))
        verdicts = plan(context, [self._proposal(id, call) for id, call in self._planned.items()])
        if any(verdict.call.is_sensitive for verdict in verdicts):
            hold_thread(context)
        with self._store.transaction(context.thread, durable=any(verdict.question for verdict in verdicts)):
            if found := self._store.calls.get(context.thread, ids):  # another run was first
                return found
            save_plan(context, verdicts)
            if any(verdict.question for verdict in verdicts):
                self._store.hosted_threads.update(context.thread)
        return {verdict.call.id: verdict.call for verdict in verdicts}

    def _skip_heard(self) -> None:
        """`on_approval` has heard all that an interrupt shows. After a crash before the pause, it is asked again."""
        for interrupt in saved_interrupts(self._context.config, self._context.loop):
            for request in _requests(interrupt):
                self._callback.skip(request.get("id", ""), len(request.get("approved_by", ())))

    def _take_answer(self) -> None:
        """An answer counts only for questions that were open before this run. One without ids needs them shown, too."""
        context = self._context
        may_ask = any(slot.record.is_sensitive for slot in self.slots if slot.record)  # if only in a replay
        within = self.questions()
        replayed = self._store.approvals.pending(thread=context.thread) if may_ask or within else []
        ours = {slot.record.id for slot in self.slots if slot.record}
        shown = open_approvals(context, [q.id for q in replayed if q.call.rstrip("+") in ours or q.id in within])
        by_id = resume_values(context.config)
        answer = take_resume_value(context.config) if shown else None
        if not shown or (answer is None and not by_id):
            return
        saved = {each.id: _approval_ids(each) for each in saved_interrupts(context.config, context.loop)}
        open_ids = {approval.id for approval in shown}
        id, listed = next(((id, ids) for id, ids in saved.items() if open_ids.intersection(ids)), ("", []))
        answer = by_id.get(id, answer)
        if answer is not None and (listed or ids_in(answer)):
            shown.sort(key=lambda approval: listed.index(approval.id) if approval.id in listed else len(listed))
            self._callback.skip_open_beside(shown[0].id)
            self._hint = record_answer(context, answer, shown, in_order=set(listed) == open_ids)

    def _interrupt(self, context: GateContext, shown: Sequence[Approval]) -> Exception:
        """The interrupt's id follows from its questions, so an answer to it can reach no others."""
        if checkpointer_of(context.config) is None:
            close_left_behind(context, whole_step=True)
            return SetupError(
                f"{shown[0].tool} needs a person, but this graph cannot pause. Give it a checkpointer and a thread_id, "
                "or give the Gate an on_approval that decides."
            )
        take_resume_value(context.config)
        forget_resume_value(context.config, context.loop)
        id = hashlib.sha256(" ".join(approval.id for approval in shown).encode()).hexdigest()[:32]
        value = interrupt_value(shown, self._hint)
        for request, approval in zip(value["action_requests"], shown, strict=True):
            if approval.approved_by:
                request["approved_by"] = list(approval.approved_by)
        return GraphInterrupt([Interrupt(value, id)])


def graph_outputs(
    context: GateContext, result: ToolMessage, outcome: Outcome | None
) -> list[ToolMessage | Command[Any]]:
    """What a call hands to the graph: its `Command`s, with its result in them or else before them."""
    if outcome:
        blocks = outcome.intact_blocks if result.text == outcome.text else []  # a note of an edit comes before the text
        own = {"content": blocks or result.content, "additional_kwargs": outcome.additional_kwargs}
        result = result.model_copy(update=own)
    commands = [with_result(command, result) for command in outcome.commands] if outcome else []
    included = any(answers(message, result.tool_call_id) for command in commands for message in messages_in(command))
    return [*([] if included else [result]), *(_not_from_the_user(context, command) for command in commands)]


def _not_from_the_user(context: GateContext, command: Command[Any]) -> Command[Any]:
    """Mark the new messages that a tool adds in the user's role, or they would vouch for whatever they hold."""
    messages = messages_in(command)
    known = {message.id: message.content for message in context.history}
    new = [
        i for i, message in enumerate(messages) if message.type == "human" and known.get(message.id) != message.content
    ]
    for index in new:
        marked = {"lc_source": "tool"} | messages[index].additional_kwargs
        messages[index] = messages[index].model_copy(update={"additional_kwargs": marked})
    return with_messages(command, messages) if new else command


def _approval_ids(interrupt: Interrupt) -> list[str]:
    return [request.get("id", "") for request in _requests(interrupt)]


def _requests(interrupt: Interrupt) -> Sequence[dict[str, Any]]:
    return interrupt.value.get("action_requests", ()) if isinstance(interrupt.value, dict) else ()
