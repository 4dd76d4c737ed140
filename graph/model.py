"""The model node: asks the model, and reads its reply into an answer or validated calls."""

import asyncio
import logging
import math
import time
from functools import partial
from typing import Any
from uuid import uuid4

from langchain_core.messages import AIMessage, AnyMessage, RemoveMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.graph import END
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Command

from handrail.base.background import in_thread, off_loop, wait_for
from handrail.base.secrets import describe
from handrail.base.text import clip
from handrail.graph.entry import is_entry, new_turn, refusal
from handrail.graph.history import paired, sendable
from handrail.graph.kit import Kit
from handrail.graph.node import Next, Visit
from handrail.graph.planning import plan
from handrail.graph.state import State
from handrail.models.failures import explain, is_unreadable_call
from handrail.models.reply import Reply
from handrail.models.request import Chat, Request
from handrail.store.calls import CallRecord
from handrail.store.messages import decode, encode, notes_on, stamp


class ModelNode(Runnable[State, Next]):
    """Unlike the other nodes it has two forms, so that an async run holds no thread while the model works."""

    def __init__(self, kit: Kit) -> None:
        self._kit = kit

    def invoke(self, input: State, config: RunnableConfig | None = None, **kwargs: Any) -> Next:
        step = _Step(Visit(self._kit, input, config or {}))
        if settled := step.begin():
            return settled
        outcome: Reply | Exception
        try:
            request = step.request(self._kit.model.connect(None))
            if stop := step.visit.watcher.stop:  # a silent server must not keep a closed stream open
                wait_for(future := in_thread(request.send), math.inf, stop)
                outcome = future.result()
            else:
                outcome = request.send()
        except Exception as error:
            outcome = error
        return step.leave(outcome)

    async def ainvoke(self, input: State, config: RunnableConfig | None = None, **kwargs: Any) -> Next:
        model, loop = self._kit.model, asyncio.get_running_loop()
        step = _Step(Visit(self._kit, input, config or {}, loop))
        if settled := await off_loop(step.begin):
            return settled
        outcome: Reply | Exception
        try:
            if (chat := model.connected(loop)) is None:
                chat = await asyncio.wrap_future(in_thread(model.connect, loop))
            outcome = await step.request(chat).asend()
        except Exception as error:
            outcome = error
        return await off_loop(partial(step.leave, outcome), on_cancel=step.visit.stop.set)


class _Step:
    def __init__(self, visit: Visit) -> None:
        self.visit = visit
        self._messages = visit.state["messages"]
        self._rewrite: list[AnyMessage | RemoveMessage] = []
        self._started = time.monotonic()

    def begin(self) -> Next | None:
        """Get ready to ask the model. Returns where the run goes if there is no need to."""
        visit, store = self.visit, self.visit.kit.store
        if entry := is_entry(visit.state):
            if refused := refusal(visit.state):
                return refused
            visit.state = {**visit.state, "turn": new_turn(visit.state)}
        kept = store.replies.find(visit.thread, visit.task)
        if entry:
            if not kept:
                with store.transaction():
                    self._close_left_behind()
            history = paired(self._messages, partial(store.calls.get, visit.thread))
            if history != self._messages:
                self._messages, self._rewrite = history, [RemoveMessage(REMOVE_ALL_MESSAGES), *history]
        if kept and isinstance(message := decode(kept), AIMessage):
            calls = store.calls.get(visit.thread, [str(call["id"]) for call in message.tool_calls])
            return self._route(message, sorted(calls.values(), key=lambda call: call.position))
        return None

    def request(self, chat: Chat) -> Request:
        visit = self.visit
        on_text = self._on_text if visit.watcher.on_event else None
        return Request(chat, [*visit.kit.system, *sendable(self._messages)], visit.config, on_text, visit.kit.schemas)

    def leave(self, outcome: Reply | Exception) -> Next:
        if isinstance(outcome, Reply):
            return self._read(outcome)
        if isinstance(outcome, AssertionError):  # a scripted model's complaint has to fail the user's test
            raise outcome
        if is_unreadable_call(outcome):
            return self._read(Reply(AIMessage(""), [], False), unreadable=clip(describe(outcome), 500))
        logging.getLogger("handrail").debug("The request failed: %s", describe(outcome))
        error = explain(outcome, self.visit.kit.model.name)
        update = {"messages": self._rewrite, "turn": self.visit.turn, "status": "failed", "error": error}
        return Command(goto=END, update=update)

    def _read(self, reply: Reply, **notes: Any) -> Next:
        visit, kit = self.visit, self.visit.kit
        seconds = round(time.monotonic() - self._started, 3)
        calls, questions = plan(visit, reply, lambda _: None)
        notes |= {"offer": kit.offer, "raw": reply.raw(), "seconds": seconds, "cut_off": reply.cut_off}
        message = reply.rewritten(
            [{"type": "tool_call", "id": call.id, "name": call.tool, "args": call.args} for call in calls],
            id=self._fresh(reply.message.id),
            notes=stamp("model", **notes),
        )
        with kit.store.transaction(durable=bool(questions)):
            self._close_left_behind()
            kit.store.replies.forget(visit.thread)
            if any(call.risk != "read" or call.approval for call in calls):
                kit.store.replies.keep(visit.thread, visit.task, encode(message))
            for call in calls:
                kit.store.calls.add(call)
            for question in questions:
                kit.store.approvals.add(question)
        return self._route(message, calls)

    def _route(self, message: AIMessage, calls: list[CallRecord]) -> Next:
        visit = self.visit
        for call in calls:
            visit.emit({"type": "call", "id": call.id, "tool": call.tool, "args": call.args})
        if questions := [call.approval for call in calls if call.status == "waiting"]:
            goto, status = "approval", "waiting"
        elif any(call.status != "invalid" for call in calls):
            goto, status = "tools", "running"
        elif calls or notes_on(message)["cut_off"] or not message.text.strip():
            goto, status = "retry", "running"
        else:
            goto, status = END, "done"
        update = {
            "messages": [*self._rewrite, message],
            "turn": {**visit.turn, "steps": visit.turn["steps"] + 1, "last": message.id},
            "questions": questions,
            "answers": [],
            "hint": None,
            "status": status,
            "error": None,
        }
        return Command(goto=goto, update=update)

    def _fresh(self, id: str | None) -> str:
        """Clients match streamed tokens to the message by its id. But a repeated id would replace a message."""
        return id if id and all(message.id != id for message in self._messages) else uuid4().hex

    def _close_left_behind(self) -> None:
        visit, store = self.visit, self.visit.kit.store
        if store.calls.close_left_behind(visit.thread, visit.kit.name, *visit.place):
            store.approvals.withdraw_unneeded(visit.thread)

    def _on_text(self, text: str) -> None:
        self.visit.check_stop()
        if text:
            self.visit.emit({"type": "text", "text": text})
