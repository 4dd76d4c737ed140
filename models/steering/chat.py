"""What a LangChain chat model needs around a steered reply."""

import asyncio
import threading
from abc import abstractmethod
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from typing import Any, ClassVar, Self

from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.chat_models import agenerate_from_stream, generate_from_stream
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from pydantic import PrivateAttr

from handrail.base.background import in_thread
from handrail.base.settings import Settings
from handrail.models.steering.reply import Chunks
from handrail.models.steering.tools import Tools

_MAX_PARAMETERS = 3.5e9
_MIN_CONTEXT = 4096
_PROMPT_TOKENS = 1700


class SteeredChat(BaseChatModel):
    is_steered: ClassVar[bool] = True
    is_small: ClassVar[bool] = True
    """A small model is offered fewer tools."""
    _tools: Tools = PrivateAttr(default_factory=Tools)

    @abstractmethod
    def _reply(self, messages: list[BaseMessage], abandoned: threading.Event) -> Chunks:
        """Blocks. An async caller has it run on a thread, and sets `abandoned` when it has gone."""

    def bind_tools(
        self, tools: Sequence[Any], *, tool_choice: Any = None, read_only: Collection[str] = (), **kwargs: Any
    ) -> Self:
        """`read_only` names the tools that change nothing, which the model is sent to for a value that it lacks."""
        bound = self.model_copy()
        bound._tools = Tools(tools, tool_choice, read_only)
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


def should_steer(parameters: int | None, context: int | None) -> bool:
    """Whether to steer a model on a server. The user's setting comes first, and then the model's size."""
    if (setting := Settings.load().steering) != "auto":
        return setting == "on"
    return bool(parameters and parameters < _MAX_PARAMETERS and context and context >= _MIN_CONTEXT)


def profile(context: int | None) -> Any:
    """For `BaseChatModel.profile`. The instructions and reminders take room that a history cannot have."""
    return {"image_inputs": False} | (
        {"max_input_tokens": context - min(_PROMPT_TOKENS, context // 2)} if context else {}
    )
