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
from handrail.graph.history import is_request, paired, sendable
from handrail.graph.kit import Kit
from handrail.graph.node import Next, Visit
from handrail.graph.planning import plan
from handrail.graph.state import State, Turn
from handrail.models.client import Chat, Request
from handrail.models.failures import explain, is_unreadable_call
from handrail.models.reply import Reply
from handrail.store.messages import stamp


class ModelNode(Runnable[State, Next]):
    """Unlike the other nodes it has two forms, so that an async run holds no thread while the model works."""

    def __init__(self, kit: Kit) -> None:
        self._kit = kit

    def invoke(self, input: State, config: RunnableConfig | None = None, **kwargs: Any) -> Next:
        step = _Step(Visit(self._kit, input, config or {}))
        if step.is_entry and (refusal := step.enter()):
            return refusal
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
        if step.is_entry and (refusal := await off_loop(step.enter)):
            return refusal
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
        turn = visit.state.get("turn")
        self.is_entry = not (
            turn and self._messages and turn["last"] == self._messages[-1].id and visit.state["status"] == "running"
        )

    def enter(self) -> Next | None:
        """Take in input from outside the loop. Returns the end of the run if it is refused."""
        visit, state, store = self.visit, self.visit.state, self.visit.kit.store
        if not self._messages:
            return Command(goto=END, update={"status": "failed", "error": "There is no message to answer."})
        before = state.get("turn")
        request = next((m for m in reversed(self._messages) if is_request(m)), self._messages[-1])
        turn = Turn(
            id=str(request.id),
            user=state.get("user") or None,
            context={} if state.get("context") is None else state["context"],
            steps=0,
            failures=0,
            repeats=0,
            seen=[],
            last=None,
        )
        visit.state = {**state, "turn": turn}
        with store.transaction():
            self._close_left_behind()
        if before and before["user"] != turn["user"]:
            return self._refuse_user(before)
        history = paired(self._messages, partial(store.calls.get, visit.thread))
        if history != self._messages:
            self._messages, self._rewrite = history, [RemoveMessage(REMOVE_ALL_MESSAGES), *history]
        return None

    def request(self, chat: Chat) -> Request:
        visit = self.visit
        on_text = self._on_text if visit.watcher.on_event else None
        return Request(chat, [*visit.kit.system, *sendable(self._messages)], visit.config, on_text)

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
        calls, questions = plan(visit, reply)
        notes |= {"offer": kit.offer, "raw": reply.raw(), "seconds": seconds, "cut_off": reply.cut_off}
        with kit.store.transaction(durable=bool(questions)):
            self._close_left_behind()  # by an execution of this node that died before its checkpoint
            for call in calls:
                kit.store.calls.add(call)
            for question in questions:
                kit.store.approvals.add(question)
        message = reply.rewritten(
            [{"type": "tool_call", "id": call.id, "name": call.tool, "args": call.args} for call in calls],
            id=self._fresh(reply.message.id),
            notes=stamp("model", **notes),
        )
        for call in calls:
            visit.emit({"type": "call", "id": call.id, "tool": call.tool, "args": call.args})

        if questions:
            goto, status = "approval", "waiting"
        elif any(call.status != "invalid" for call in calls):
            goto, status = "tools", "running"
        elif calls or reply.cut_off or not reply.text.strip():
            goto, status = "retry", "running"
        else:
            goto, status = END, "done"
        update = {
            "messages": [*self._rewrite, message],
            "turn": {**visit.turn, "steps": visit.turn["steps"] + 1},
            "questions": [question.id for question in questions],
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

    def _refuse_user(self, before: Turn) -> Next:
        """Take the stranger's messages out again, and give the thread back to its user."""
        foreign = []
        for message in reversed(self._messages):
            if not is_request(message) or message.id == before["id"]:
                break
            foreign.append(RemoveMessage(str(message.id)))
        error = "This thread belongs to another user. Start a new thread."
        restored = {"user": before["user"], "context": before["context"]}
        return Command(goto=END, update={"messages": foreign, **restored, "status": "failed", "error": error})

    def _on_text(self, text: str) -> None:
        self.visit.check_stop()
        if text:
            self.visit.emit({"type": "text", "text": text})
