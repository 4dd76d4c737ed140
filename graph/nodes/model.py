"""The model node: asks the model, and reads its reply into an answer or validated calls."""

import asyncio
import logging
import math
import time
from concurrent.futures import Future
from functools import cached_property, partial
from typing import Any
from uuid import uuid4

from langchain_core.messages import AIMessage, AnyMessage, RemoveMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.graph import END
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Command

from handrail.base.background import in_thread, off_loop, wait_for
from handrail.base.errors import HandrailError
from handrail.base.notes import notes_on, stamp
from handrail.base.secrets import describe
from handrail.base.text import clip
from handrail.gate.planning import plan
from handrail.gate.taint.exposure import note_exposure
from handrail.graph.config import Kit
from handrail.graph.hosting.subgraph import owner_note, refusal_of_stranger
from handrail.graph.node import Next, Visit
from handrail.graph.nodes.new_turn import TAKEN, is_entry, new_turn, refusal
from handrail.graph.request.history import paired
from handrail.graph.request.model_request import Asking
from handrail.graph.request.reply_requirements import Demands
from handrail.graph.state import State
from handrail.models.failures import explain, is_unreadable_call
from handrail.models.relay import relay_end
from handrail.models.reply import Reply
from handrail.prompts import render
from handrail.store.calls import CallRecord
from handrail.store.messages import decode, encode


class ModelNode(Runnable[State, Next]):
    """Unlike the other nodes it has two forms, so that an async run holds no thread while the model works."""

    def __init__(self, kit: Kit) -> None:
        self._kit = kit

    def invoke(self, input: State, config: RunnableConfig | None = None, **kwargs: Any) -> Next:
        step = _Step(Visit(self._kit, input, config or {}))
        if settled := step.begin():
            return settled
        asking, stop = step.asking(), step.visit.watcher.stop
        while True:
            try:
                if stop:  # a silent server must not keep a closed stream open
                    wait_for(future := in_thread(asking.request().send), math.inf, stop)
                outcome: Reply | Exception = future.result() if stop else asking.request().send()
                break
            except Exception as error:
                if (pause := asking.pause_after(outcome := error)) is None:
                    break
            wait_for(Future(), pause, stop)
        return step.leave(asking, outcome)

    async def ainvoke(self, input: State, config: RunnableConfig | None = None, **kwargs: Any) -> Next:
        step = _Step(Visit(self._kit, input, config or {}, asyncio.get_running_loop()))
        if settled := await off_loop(step.begin):
            return settled
        asking = step.asking()
        while True:
            try:
                request = await asyncio.wrap_future(in_thread(asking.request))
                outcome: Reply | Exception = await request.asend()
                break
            except Exception as error:
                if (pause := asking.pause_after(outcome := error)) is None:
                    break
            await asyncio.sleep(pause)
        return await off_loop(partial(step.leave, asking, outcome), on_cancel=step.visit.stop.set)


class _Step:
    def __init__(self, visit: Visit) -> None:
        self.visit = visit
        self._messages = visit.state["messages"]
        self._rewrite: list[AnyMessage | RemoveMessage] = []
        self._taken: dict[str, Any] = {}
        self._started = time.monotonic()

    def begin(self) -> Next | None:
        """Get ready to ask the model. Returns where the run goes if there is no need to."""
        self.visit.kit = self.visit.kit.now()
        visit, store = self.visit, self.visit.kit.store
        if entry := is_entry(visit.state):
            if refused := refusal(visit.state) or refusal_of_stranger(visit):
                return refused
            try:
                visit.state, self._taken = {**visit.state, "turn": new_turn(visit.state, visit.kit.tools)}, TAKEN
            except HandrailError as error:  # raising would make the bad input stick
                return visit.end({"status": "failed", "error": str(error), **TAKEN})
        kept = store.replies.find(visit.thread, visit.task)
        if entry:
            if not kept:
                with store.transaction(visit.thread):
                    self._close_left_behind()
            history = paired(self._messages, partial(store.calls.get, visit.thread))
            if history != self._messages:
                self._messages, self._rewrite = history, [RemoveMessage(REMOVE_ALL_MESSAGES), *history]
        if kept and isinstance(message := decode(kept), AIMessage):
            calls = store.calls.get(visit.thread, [str(call["id"]) for call in message.tool_calls])
            return self._route(message, sorted(calls.values(), key=lambda call: call.position))
        return None

    @cached_property
    def _demands(self) -> Demands:
        return Demands(self.visit.kit, self.visit.turn)

    def asking(self) -> Asking:
        return Asking(self.visit, self._messages, self._demands)

    def leave(self, asking: Asking, outcome: Reply | Exception) -> Next:
        if isinstance(outcome, Reply):
            reply, feedback = self._demands.judge(outcome)
            return self._read(reply, feedback, asking.finish() | {"raw": outcome.raw()})
        if isinstance(outcome, AssertionError):  # a scripted model's complaint has to fail the user's test
            raise outcome
        if is_unreadable_call(outcome):
            reply = Reply(AIMessage(""), [], False)
            feedback = render("feedback/unreadable", problem=clip(describe(outcome), 500))
            return self._read(reply, feedback, asking.finish() | {"raw": reply.raw()})
        logging.getLogger("handrail").debug("The request failed: %s", describe(outcome))
        error = explain(outcome, self.visit.kit.model.name)
        update = {"messages": self._rewrite, "turn": self.visit.turn, "status": "failed", "error": error}
        return self.visit.end(update | self._taken)

    def _read(self, reply: Reply, feedback: str | None, notes: dict[str, Any]) -> Next:
        """`feedback` says why a reply without calls is no answer."""
        visit, kit = self.visit, self.visit.kit
        notes["seconds"] = round(time.monotonic() - self._started, 3)
        notes |= owner_note(visit)
        notes |= note_exposure(visit)
        calls, questions = plan(visit, reply, self._demands.objection)
        if not calls and not feedback and (reply.cut_off or not reply.text.strip()):
            feedback = render("feedback/cut_off_answer" if reply.cut_off else "feedback/empty")
        message = reply.rewritten(
            [{"type": "tool_call", "id": call.id, "name": call.tool, "args": call.args} for call in calls],
            id=self._fresh(reply.message.id),
            notes=stamp("model", **notes, **({"feedback": feedback} if feedback else {})),
        )
        with kit.store.transaction(visit.thread, durable=bool(questions)):
            self._close_left_behind()
            kit.store.replies.forget(visit.thread)
            if any(call.risk != "read" or call.approval for call in calls):
                kit.store.replies.keep(visit.thread, visit.task, encode(message))
            for call in calls:
                kit.store.calls.add(call)
            for question in questions:
                kit.store.approvals.add(question)
        relay_end(message, visit.config, refused=bool(feedback))
        return self._route(message, calls)

    def _route(self, message: AIMessage, calls: list[CallRecord]) -> Next:
        visit, called = self.visit, any(call.status != "invalid" for call in calls)
        for call in calls:
            visit.emit({"type": "call", "id": call.id, "tool": call.tool, "args": call.args})
        if questions := [call.approval for call in calls if call.status == "waiting"]:
            visit.drop_old_answer()
            goto, status = "approval", "waiting"
        elif called:
            goto, status = "tools", "running"
        elif calls or "feedback" in notes_on(message):
            goto, status = "retry", "running"
        else:
            goto, status = END, "done"
            if not self._demands.allow_prose:
                visit.emit({"type": "text", "text": str(message.text)})
        choice = self._demands.choice_after(message, called=called)
        update = {
            "messages": [*self._rewrite, message],
            "turn": {**visit.turn, "steps": visit.turn["steps"] + 1, "last": message.id, "choice": choice},
            "status": status,
            **visit.changes(questions=questions, answers=[], hint=None, error=None),
        }
        return Command(goto=goto, update=update | self._taken)

    def _fresh(self, id: str | None) -> str:
        """Clients match streamed tokens to the message by its id. But a repeated id would replace a message."""
        return id if id and id not in [message.id for message in self._messages] else uuid4().hex

    def _close_left_behind(self) -> None:
        visit, store = self.visit, self.visit.kit.store
        store.leases.confirm(visit.thread)
        if store.calls.close_left_behind(visit.thread, visit.kit.name, *visit.place):
            store.approvals.withdraw_unneeded(visit.thread)
