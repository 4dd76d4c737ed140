"""The embedded model as a LangChain chat model."""

import asyncio
import threading
from collections.abc import AsyncIterator, Generator, Iterator, Sequence
from contextlib import closing
from typing import Any, Self
from uuid import uuid4

from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.chat_models import agenerate_from_stream, generate_from_stream
from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import Field, PrivateAttr

from handrail.base.background import in_thread
from handrail.base.errors import ModelUnavailable
from handrail.models.local import calling, history, loading, markup, prompt
from handrail.models.local.engine import Refused
from handrail.models.local.template import ChatTemplate
from handrail.models.local.toolbox import Toolbox
from handrail.models.local.writer import Writer

DEFAULT = "HuggingFaceTB/SmolLM2-1.7B-Instruct"

# LangChain closes whatever a stream of arguments leaves open. It cannot do so with text that begins like this.
_CUT_OFF = "(cut off) "


class ChatLocal(BaseChatModel):
    """A model that needs no server. Its weights are fetched and loaded on the first request."""

    model: str = DEFAULT
    """A name on the Hugging Face hub, or a folder."""
    max_tokens: int = Field(default=1024, gt=0)
    """For an answer, or for the arguments of one call."""

    _tools: Toolbox | None = PrivateAttr(None)

    @property
    def _llm_type(self) -> str:
        return "handrail-local"

    def bind_tools(self, tools: Sequence[Any], *, tool_choice: str | None = None, **kwargs: Any) -> Self:
        if tool_choice not in (None, "auto", "none"):
            raise NotImplementedError("The embedded model chooses its tools itself: leave out tool_choice.")
        definitions = [convert_to_openai_tool(tool) for tool in tools]
        bound = self.model_copy()
        bound._tools = Toolbox(definitions) if definitions and tool_choice != "none" else None
        return bound

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        return generate_from_stream(self._stream(messages))

    async def _agenerate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        return await agenerate_from_stream(self._astream(messages))

    def _stream(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> Iterator[ChatGenerationChunk]:
        return self._reply(messages, threading.Event())

    async def _astream(
        self, messages: list[BaseMessage], *args: Any, **kwargs: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        abandoned = threading.Event()
        chunks = self._reply(messages, abandoned)
        step = in_thread(next, chunks, None)
        try:
            while chunk := await asyncio.wrap_future(step):
                yield chunk
                step = in_thread(next, chunks, None)
        finally:
            abandoned.set()  # reaches a thread that is still waiting for the model
            step.add_done_callback(lambda _: chunks.close())

    def _reply(
        self, messages: list[BaseMessage], abandoned: threading.Event
    ) -> Generator[ChatGenerationChunk, None, None]:
        with loading.borrow(self.model, abandoned) as loaded:
            writer = Writer(loaded.engine, self.max_tokens, abandoned)
            try:
                called = yield from self._calls_or_answer(history.read(messages), loaded.template, writer)
            except Refused as error:
                problem = " ".join(str(error).split())[:200]
                advice = f"{self.model} failed ({problem}). Try again, or name another model."
                raise ModelUnavailable(advice) from error
        reason = "length" if writer.cut_off else "tool_calls" if called else "stop"
        yield _chunk(
            chunk_position="last",
            response_metadata={
                "model_name": self.model,
                "finish_reason": reason,
                "raw_text": "\n".join(writer.transcript),
            },
            usage_metadata={
                "input_tokens": writer.read,
                "output_tokens": writer.written,
                "total_tokens": writer.read + writer.written,
            },
        )

    def _calls_or_answer(
        self, conversation: history.History, template: ChatTemplate, writer: Writer
    ) -> Generator[ChatGenerationChunk, None, int]:
        """Returns the number of calls."""
        called = 0
        for call in calling.calls(conversation, self._tools, template, writer) if self._tools else ():
            arguments = call.arguments if call.whole else _CUT_OFF + call.arguments
            piece = tool_call_chunk(name=call.name, args=arguments, id=uuid4().hex, index=called)
            called += 1
            yield _chunk(tool_call_chunks=[piece])
        if not called:
            with closing(writer.text(prompt.for_answer(conversation, template))) as pieces:
                yield from map(_chunk, _after(prompt.opening(conversation), markup.before_any_call(pieces)))
        return called


def _after(opening: str, pieces: Iterator[str]) -> Iterator[str]:
    if opening:
        yield f"{opening} {next(pieces, '').lstrip()}"  # the library drops the space before a first token
    yield from pieces


def _chunk(text: str = "", **fields: Any) -> ChatGenerationChunk:
    return ChatGenerationChunk(message=AIMessageChunk(content=text, **fields))
