"""The model node: asks the model, and reads its reply into an answer or into calls that the gate has reviewed."""

import asyncio
import logging
import math
import threading
import time
from concurrent.futures import Future
from functools import cached_property
from typing import Any
from uuid import uuid4

from langchain_core.messages import AIMessage, AnyMessage, RemoveMessage
from langchain_core.runnables import RunnableConfig
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Command

from handrail.base.background import in_thread, off_loop, wait_for
from handrail.base.errors import HandrailError, SetupError
from handrail.base.notes import Details, notes_on, origin_of, stamp
from handrail.base.secrets import describe
from handrail.base.text import clip
from handrail.base.threads import OWN_WORK
from handrail.gate.messages import status_of, with_results
from handrail.gate.planning import ProposedCall, close_left_behind, plan, save_plan
from handrail.gate.taint.exposure import exposure_notes, record_exposure
from handrail.graph.budget import charge_to
from handrail.graph.hosting.subgraph import owner_note, refuse_other_user
from handrail.graph.node import BaseNode, Exit, NodeContext
from handrail.graph.nodes.new_turn import TURN_INPUT_CLEARED, has_new_input, new_turn, refuse_input
from handrail.graph.request.history import last_exchange
from handrail.graph.request.model_request import ModelRequest
from handrail.graph.request.reply_requirements import ReplyRequirements
from handrail.graph.request.system_prompt import system_prompt
from handrail.graph.state import State
from handrail.models.failures import explain, is_final, is_unreadable_call
from handrail.models.parsing.parsed_calls import parsed_calls
from handrail.models.relay import relay_end
from handrail.models.reply import Reply
from handrail.prompts import render
from handrail.store.calls import CallRecord
from handrail.store.messages import decode, encode


class ModelNode(BaseNode):
    """Unlike the other nodes it has two forms, so that an async run holds no thread while the model works."""

    def invoke(self, input: State, config: RunnableConfig | None = None, **kwargs: Any) -> Command[Any]:
        step = _Step(context := self._context(input, config))
        if exit := step.begin():
            return self._route(context, exit)
        request, stop = step.request, context.watcher.stop
        # A silent server must not hold up a stop. But on the main thread, Ctrl-C has to reach the request itself.
        aside = stop and threading.current_thread() is not threading.main_thread()
        while True:
            try:
                if aside:
                    wait_for(future := in_thread(request.attempt().send), math.inf, stop)
                outcome: Reply | Exception = future.result() if aside else request.attempt().send()
                break
            except Exception as error:
                if (pause := request.pause_after(outcome := error)) is None:
                    break
            wait_for(Future(), pause, stop)
        return self._route(context, step.finish(request, outcome))

    async def ainvoke(self, input: State, config: RunnableConfig | None = None, **kwargs: Any) -> Command[Any]:
        step = _Step(context := self._context(input, config, asyncio.get_running_loop()))
        if command := await off_loop(lambda: (exit := step.begin()) and self._route(context, exit)):
            return command
        request = step.request
        while True:
            try:
                if not (attempt := request.take_prepared()):
                    await context.agent.model.aconnect()
                    attempt = await asyncio.wrap_future(OWN_WORK.submit(request.attempt))
                outcome: Reply | Exception = await attempt.asend()
                break
            except Exception as error:
                if (pause := request.pause_after(outcome := error)) is None:
                    break
            await asyncio.sleep(pause)
        return await off_loop(lambda: self._route(context, step.finish(request, outcome)), on_cancel=context.stop.set)


class _Step:
    def __init__(self, context: NodeContext) -> None:
        self._context, self._store = context, context.store
        self._messages = context.state["messages"]
        self._rewrite: list[AnyMessage | RemoveMessage] = []
        self._cleared: dict[str, Any] = {}
        self._started = time.monotonic()

    def begin(self) -> Exit | None:
        """Get ready to ask the model. Returns how the node ends if there is no need to."""
        context, store = self._context, self._store
        context.check_stop()
        context.agent = context.agent.current()
        if is_new := has_new_input(context.state):
            if refused := refuse_input(context.state) or refuse_other_user(context):
                return refused
            try:
                context.state = {**context.state, "turn": new_turn(context.state, context.agent.gate.tools)}
            except HandrailError as error:  # raising would make the bad input stick
                return Exit(
                    "failure", context.with_notice({"status": "failed", "error": str(error), **TURN_INPUT_CLEARED})
                )
            self._cleared = TURN_INPUT_CLEARED
            if context.outer:
                context.turn["outer"] = context.outer_accounts_to_save()
        elif self._returns_directly():
            context.emit("text", text=str(self._messages[-1].text))
            return Exit("answer", {"status": "done"})
        # A crash just before the checkpoint has left the reply here, with questions that may have been decided since.
        saved = store.replies.find(context.own_thread, context.position.task)
        if is_new:
            self._take_in_history(close=not saved)
        if saved and isinstance(message := decode(saved), AIMessage):
            calls = store.calls.get(context.thread, [str(call["id"]) for call in message.tool_calls])
            return self._exit(message, sorted(calls.values(), key=lambda call: call.position))
        for account in context.accounts if context.agent.budget else context.outer_accounts:
            if verdict := account.verdict():
                return self._stop(*verdict)
        try:
            system = system_prompt(context)
        except SetupError as error:
            return self._stop("failed", str(error))
        self.request = ModelRequest(context, system, self._messages, self._requirements)
        if context.loop:
            self.request.prepare_if_quick()
        return None

    def finish(self, request: ModelRequest, outcome: Reply | Exception) -> Exit:
        if isinstance(outcome, Reply):
            reply, feedback = self._requirements.judge(outcome)
            return self._record(reply, feedback, request.finish() | Details(raw=outcome.raw()))
        if isinstance(outcome, AssertionError):  # a scripted model's complaint has to fail the user's test
            raise outcome
        if is_unreadable_call(outcome):
            reply = Reply(request.discarded() or AIMessage(""), [], False)
            feedback = render("feedback/unreadable", problem=clip(describe(outcome), 500))
            return self._record(reply, feedback, request.finish() | Details(raw=reply.raw()))
        if discarded := request.discarded():
            charge_to(self._context.accounts, discarded, self._messages)
        logging.getLogger("handrail").debug("The request failed: %s", describe(outcome))
        if is_final(outcome):
            self._context.state = {**self._context.state, "turn": {**self._context.turn, "futile": True}}
        return self._stop("failed", explain(outcome, self._context.agent.model.name))

    def _stop(self, status: str, error: str) -> Exit:
        update = {"messages": self._rewrite, "turn": self._context.turn, "status": status, "error": error}
        return Exit(
            "budget spent" if status == "limit" else "failure", self._context.with_notice(update | self._cleared)
        )

    @cached_property
    def _requirements(self) -> ReplyRequirements:
        return ReplyRequirements(self._context.agent, self._context.turn)

    def _returns_directly(self) -> bool:
        """Whether every call of the latest reply has succeeded, and was to a LangChain tool with `return_direct`."""
        tools, results = self._context.agent.gate.tools, last_exchange(self._messages)[2]
        direct = (
            status_of(result) == "done" and getattr(tools.get(result.name or ""), "return_direct", False)
            for result in results
        )
        return bool(results) and all(direct) and not self._context.turn["output"]

    def _take_in_history(self, *, close: bool) -> None:
        """Give each call that the thread has left behind its result, and remove the notices of earlier errors."""
        context = self._context
        if close:
            with self._store.transaction(context.thread):
                close_left_behind(context.for_gate())
        messages = [message for message in self._messages if (message.type, origin_of(message)) != ("ai", "handrail")]
        history = with_results(messages, lambda _, ids: self._store.calls.get(context.thread, ids))
        if history != self._messages:
            record_exposure(context.for_gate(self._messages), from_calls=False)
            self._messages, self._rewrite = history, [RemoveMessage(REMOVE_ALL_MESSAGES), *history]

    def _record(self, reply: Reply, feedback: str | None, notes: Details) -> Exit:
        """Store the reply's calls and questions. `feedback` says why a reply without calls is no answer."""
        context, store = self._context, self._store
        gate = context.for_gate(self._messages)
        notes["seconds"] = round(time.monotonic() - self._started, 3)
        notes |= owner_note(context) | exposure_notes(gate, only_latest=bool(context.turn["steps"]))
        proposed = [
            ProposedCall(id, name, args, repairs, self._requirements.objection(name or "unnamed") or problem)
            for id, name, args, repairs, problem in parsed_calls(reply, gate.gate.tools)
        ]
        verdicts = plan(gate, proposed)
        calls = [verdict.call for verdict in verdicts]
        if not calls and not feedback and (reply.cut_off or not reply.text.strip()):
            feedback = render("feedback/cut_off_answer" if reply.cut_off else "feedback/empty")
        if feedback:
            notes["feedback"] = feedback
        message = reply.rewritten(
            [{"type": "tool_call", "id": call.id, "name": call.tool, "args": call.args} for call in calls],
            id=self._unused_id(reply.message.id),
            notes=stamp("model", **notes),
        )
        if context.outer_accounts:
            charge_to(context.outer_accounts, message, self._messages)
        with store.transaction(context.thread, durable=any(verdict.question for verdict in verdicts)):
            if any(call.is_sensitive for call in calls):
                context.check_cancelled()
            save_plan(gate, verdicts)
            store.replies.forget(context.own_thread)
            if any(call.is_sensitive for call in calls):
                store.replies.keep(context.own_thread, context.position.task, encode(message))
        relay_end(message, context.config, refused=bool(feedback))
        return self._exit(message, calls)

    def _exit(self, message: AIMessage, calls: list[CallRecord]) -> Exit:
        context, called = self._context, any(call.status != "invalid" for call in calls)
        for call in calls:
            context.emit("call", id=call.id, tool=call.tool, args=call.args)
        if questions := [call.approval for call in calls if call.status == "waiting"]:
            reason, status = "sensitive calls", "waiting"
        elif called:
            reason, status = "safe calls", "running"
        elif calls or "feedback" in notes_on(message):
            reason, status = "unusable reply", "running"
        else:
            reason, status = "answer", "done"
            if not self._requirements.allow_prose:
                context.emit("text", text=str(message.text))
        choice = self._requirements.choice_after(message, called=called)
        update = {
            "messages": [*self._rewrite, message],
            "turn": {**context.turn, "steps": context.turn["steps"] + 1, "last": message.id, "choice": choice},
            "status": status,
            **context.changes(questions=questions, hint=None, error=None),
        }
        return Exit(reason, update | self._cleared)

    def _unused_id(self, id: str | None) -> str:
        """Clients match streamed tokens to the message by its id. But a repeated id would replace a message."""
        return id if id and id not in [message.id for message in self._messages] else uuid4().hex
