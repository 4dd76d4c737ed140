"""A model that follows a script, for testing your own agents and graphs.

with ScriptedModel([call("refund", order_id="A-1", eur=20), "Refunded."]) as model:
    run = Agent(model, [refund], store=":memory:").run("Refund A-1", on_approval=lambda _: True)
"""

import json
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.messages.tool import invalid_tool_call, tool_call
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from pydantic import PrivateAttr

from handrail.base.schema.repair import parse_arguments
from handrail.models.reply import RAW_CALLS, as_written

__all__ = ["ScriptedCall", "ScriptedModel", "call"]


@dataclass(frozen=True)
class ScriptedCall:
    name: str
    arguments: str


def call(tool: str, arguments: dict[str, Any] | str | None = None, /, **keywords: Any) -> ScriptedCall:
    """Return a call for a script. Its arguments are keywords, a dict, or raw text such as broken JSON."""
    text = arguments if isinstance(arguments, str) else json.dumps((arguments or {}) | keywords)
    return ScriptedCall(tool, text)


ScriptedReply = str | ScriptedCall | Sequence[str | ScriptedCall] | AIMessage | BaseException
ScriptedTurn = ScriptedReply | Callable[[list[BaseMessage]], ScriptedReply]


class ScriptedModel(BaseChatModel):
    """A chat model that gives one turn of its script for each request.

    A turn is text, a `call`, a list of those, an `AIMessage`, an exception to raise, or a function that
    takes the messages and returns one of these. A request after the last turn raises `AssertionError`.
    """

    _turns: list[ScriptedTurn] = PrivateAttr()
    _requests: list[list[BaseMessage]] = PrivateAttr(default_factory=list)
    _lock: threading.Lock = PrivateAttr(default_factory=threading.Lock)

    def __init__(self, *turns: ScriptedTurn | Sequence[ScriptedTurn]) -> None:
        """The turns come as one list, or one by one."""
        super().__init__(cache=False)
        script: Any = turns[0] if len(turns) == 1 and isinstance(turns[0], list | tuple) else turns
        self._turns = list(script)

    @property
    def requests(self) -> list[list[BaseMessage]]:
        """The messages of each request so far."""
        return self._requests

    def assert_done(self) -> None:
        """Raise `AssertionError` if a turn is unused. The end of a `with` block does this too."""
        if unused := self._turns[len(self._requests) :]:
            raise AssertionError(f"The script has {len(unused)} unused turns. The next is {unused[0]!r}.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind is None:
            self.assert_done()

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=self._next(messages))])

    def _stream(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> Iterator[ChatGenerationChunk]:
        message = self._next(messages)
        for word in re.findall(r"\s*\S+|\s+", message.text):
            yield ChatGenerationChunk(message=AIMessageChunk(content=word))
        last = AIMessageChunk(
            content="",
            tool_call_chunks=[
                {"id": raw.id, "name": raw.name, "args": raw.arguments, "index": index}
                for index, raw in enumerate(as_written(message).calls)
            ],
            response_metadata=message.response_metadata,
            usage_metadata=message.usage_metadata,
        )
        yield ChatGenerationChunk(message=last)

    def _next(self, messages: list[BaseMessage]) -> AIMessage:
        with self._lock:
            number = len(self._requests)
            self._requests.append(list(messages))
        if number >= len(self._turns):
            raise AssertionError(
                f"The script has {len(self._turns)} turns, but the agent asked for another after: "
                f"{messages[-1].text!r:.300}"
            )
        turn = self._turns[number]
        reply = turn(messages) if callable(turn) else turn
        if isinstance(reply, BaseException):
            raise reply
        if isinstance(reply, AIMessage):
            return reply.model_copy(deep=True)
        parts = [reply] if isinstance(reply, str | ScriptedCall) else reply
        calls = [
            {"id": f"call_{number}_{index}", "name": part.name, "args": part.arguments}
            for index, part in enumerate(parts)
            if isinstance(part, ScriptedCall)
        ]
        text = "".join(part for part in parts if isinstance(part, str))
        message = AIMessage(text, response_metadata={RAW_CALLS: calls})
        for raw in calls:  # Handrail reads the raw text, and any other graph these
            try:
                message.tool_calls.append(tool_call(name=raw["name"], args=parse_arguments(raw["args"]), id=raw["id"]))
            except ValueError as error:
                message.invalid_tool_calls.append(invalid_tool_call(**raw, error=str(error)))
        return message
