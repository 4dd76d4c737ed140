"""The requests behind one reply of `chat_model`. A user's graph has no retry node, so feedback is given here."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any
from uuid import uuid4

from langchain_core.callbacks import CallbackManagerForLLMRun
from langchain_core.messages import AIMessage, AIMessageChunk, AnyMessage, HumanMessage, ToolCall, ToolMessage
from langchain_core.messages.ai import UsageMetadata, add_usage
from langchain_core.messages.tool import invalid_tool_call, tool_call, tool_call_chunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult

from handrail.base.errors import FinalAdvice, HandrailError, RequestUnfit, choices
from handrail.base.images import images_in
from handrail.base.notes import KEY as NOTES_KEY
from handrail.base.notes import Details, stamp
from handrail.base.schema.repair import Repair
from handrail.base.secrets import describe
from handrail.base.text import clip
from handrail.models.attempts import Attempts
from handrail.models.client import ModelClient
from handrail.models.failures import explain, is_unreadable_call
from handrail.models.offer import Offer
from handrail.models.parsing.parsed_calls import ParsedCall, parsed_calls
from handrail.models.reply import Reply
from handrail.models.request import Request
from handrail.prompts import render

RETRIES = 2


class Exchange:
    def __init__(
        self,
        client: ModelClient,
        messages: Sequence[AnyMessage],
        offer: Offer,
        options: Mapping[str, Any],
        run_manager: CallbackManagerForLLMRun | None,
    ) -> None:
        """`options` go to the model with each request. `run_manager` is told the prose as it comes, if it listens."""
        self._client, self._messages, self._offer, self._options = client, list(messages), offer, options
        self._schemas = {each["function"]["name"]: each["function"]["parameters"] for each in client.definitions}
        listens = run_manager and any(hasattr(handler, "tap_output_iter") for handler in run_manager.handlers)
        self._listener = run_manager if listens else None
        self._attempts = Attempts(client.name)
        request = next((message for message in reversed(messages) if message.type == "human"), None)
        self._needs_images = bool(request and images_in(request.content))
        self._retries = 0
        self._usage: UsageMetadata | None = None
        self._restart()

    def request(self, loop: asyncio.AbstractEventLoop | None) -> Request:
        """Prepare the next request. This may connect to the model, so it can block."""
        connection = self._attempts.connection = self._attempts.connection or self._client.connect(loop)
        if self._needs_images and not connection.sees:
            raise RequestUnfit(f"{self._client.name} cannot see images.", FinalAdvice.USE_VISION)
        chat, messages = connection.prepare(self._messages, self._offer, self._attempts.fallback)
        chat = chat.bind(**self._options) if self._options else chat
        on_text = self._on_text if self._listener and self._offer.choice != "required" else None
        untagged = not connection.calls_natively(self._offer)
        self._restart()
        return Request(chat, messages, self._messages, self._schemas, {}, on_text, self._restart, untagged=untagged)

    def pause_after(self, error: Exception) -> float:
        """Return the seconds until the next request, or raise the error, whose type a user's middleware may know."""
        if is_unreadable_call(error) and self._retries < RETRIES:
            self._retry(_feedback(render("feedback/unreadable", problem=clip(describe(error), 500))))
            return 0
        if (pause := self._attempts.pause_after(error, self._messages, needs_images=self._needs_images)) is not None:
            return pause
        if not isinstance(error, HandrailError):
            error.add_note(explain(error, self._client.name))
        raise error

    def take(self, reply: Reply) -> ChatResult | None:
        """Return the result, or None if the reply has gone back to the model."""
        if usage := reply.message.usage_metadata:
            self._usage = add_usage(self._usage, usage)
        calls = [self._checked(call) for call in parsed_calls(reply, self._schemas)]
        notes = self._attempts.succeeded()
        if repairs := {call.id: list(call.repairs) for call in calls if call.repairs}:
            notes |= Details(repairs=repairs)
        message = reply.rewritten([_as_tool_call(call) for call in calls], self._id, {NOTES_KEY: notes})
        if self._retries < RETRIES and (feedback := self._feedback_on(reply, calls)):
            self._retry(*([message] if calls or message.text.strip() else []), *feedback)
            return None
        if any(call.problem for call in calls):
            message = _with_invalid_calls(reply, calls, message)
        message.usage_metadata = self._usage
        self._end_stream(message)
        return ChatResult(generations=[ChatGeneration(message=message)])

    def _checked(self, call: ParsedCall) -> ParsedCall:
        """Repair what the schema makes certain. Whoever runs the tool validates the rest."""
        if objection := self._offer.objection(call.name):
            return call._replace(problem=objection)
        if call.problem or (schema := self._schemas.get(call.name)) is None:
            return call
        args = (repair := Repair(schema)).fit(dict(call.args), schema, [])
        return call if repair.problems else call._replace(args=args, repairs=[*call.repairs, *repair.changes])

    def _feedback_on(self, reply: Reply, calls: Sequence[ParsedCall]) -> list[AnyMessage]:
        if any(call.problem for call in calls):
            texts = {call.id: call.problem or render("feedback/beside_unreadable") for call in calls}
            return [ToolMessage(texts[call.id], tool_call_id=call.id, name=call.name, status="error") for call in calls]
        if calls:
            return []
        if self._offer.choice == "required":
            named, tools = self._offer.name, choices("", self._schemas)
            return [_feedback(render("choice/named", tool=named) if named else render("choice/required", tools=tools))]
        text = reply.feedback or (None if reply.text.strip() or reply.cut_off else render("feedback/empty"))
        return [_feedback(text)] if text else []

    def _retry(self, *messages: AnyMessage) -> None:
        self._messages += messages
        self._retries += 1
        self._offer = replace(self._offer, narrow=True)  # which leaves a server that ignores the choice less room

    def _restart(self) -> None:
        """Begin another message. Clients join chunks by their id."""
        self._id, self._streamed = f"lc_run--{uuid4()}", ""

    def _on_text(self, text: str) -> None:
        self._streamed += text
        if text:
            self._emit(AIMessageChunk(content=text, id=self._id))

    def _end_stream(self, message: AIMessage) -> None:
        if not self._listener:
            return
        calls = [
            tool_call_chunk(name=call["name"], args=json.dumps(call["args"]), id=call["id"], index=index)
            for index, call in enumerate(message.tool_calls)
        ]
        rest = message.model_dump(include={"id", "additional_kwargs", "response_metadata", "usage_metadata"})
        text = "" if self._streamed else str(message.text)
        self._emit(AIMessageChunk(content=text, tool_call_chunks=calls, chunk_position="last", **rest))

    def _emit(self, chunk: AIMessageChunk) -> None:
        assert self._listener
        self._listener.on_llm_new_token(str(chunk.text), chunk=ChatGenerationChunk(message=chunk))


def _as_tool_call(call: ParsedCall) -> ToolCall:
    return tool_call(name=call.name or "unnamed", args=call.args, id=call.id)


def _feedback(text: str) -> HumanMessage:
    return HumanMessage(text, response_metadata=stamp("handrail"))


def _with_invalid_calls(reply: Reply, calls: Sequence[ParsedCall], message: AIMessage) -> AIMessage:
    """Move the calls that cannot be read to `invalid_tool_calls`, so that nothing runs them with empty arguments."""
    pairs = list(zip(reply.calls, calls, strict=True))
    valid = replace(reply, calls=[raw for raw, call in pairs if not call.problem])
    kept = [_as_tool_call(call) for call in calls if not call.problem]
    message = valid.rewritten(kept, str(message.id), {NOTES_KEY: message.response_metadata[NOTES_KEY]})
    message.invalid_tool_calls = [
        invalid_tool_call(name=call.name, args=raw.arguments, id=call.id, error=call.problem)
        for raw, call in pairs
        if call.problem
    ]
    return message
