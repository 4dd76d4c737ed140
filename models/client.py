"""The graph's handle on a model: connected on first use, with its tools bound once."""

import asyncio
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import merge_configs

from handrail.base.errors import ModelUnavailable, SetupError
from handrail.models import providers
from handrail.models.reply import Reply, read_reply

T = TypeVar("T")
Chat = Runnable[LanguageModelInput, AIMessage]
OnText = Callable[[str], None]


class ModelClient:
    def __init__(self, model: str | Chat | None, definitions: Sequence[Mapping[str, Any]]) -> None:
        """Without a model, one is chosen on first use."""
        if isinstance(model, str):
            providers.split(model)
        elif model is not None and not (isinstance(model, Runnable) and hasattr(model, "bind_tools")):
            raise SetupError(f"A model is a name such as 'ollama:qwen3' or a chat model, not {type(model)}.")
        self.model = model
        self._definitions = definitions
        self._lock = threading.Lock()
        self._bound: dict[asyncio.AbstractEventLoop | None, Chat] = {}

    @property
    def name(self) -> str:
        return self.model if isinstance(self.model, str) else type(self.model).__name__

    def connected(self, loop: asyncio.AbstractEventLoop | None) -> Chat | None:
        """An HTTP client's connections belong to one event loop, so each loop has a model of its own."""
        return self._bound.get(loop if isinstance(self.model, str) else None)

    def connect(self, loop: asyncio.AbstractEventLoop | None) -> Chat:
        """May block."""
        with self._lock:
            if self.model is None:
                self.model = providers.default_model()
            if chat := self.connected(loop):
                return chat
            if not isinstance(self.model, str):
                return self._bound.setdefault(None, self._bind(self.model))
            self._bound = {old: chat for old, chat in self._bound.items() if not (old and old.is_closed())}
            return self._bound.setdefault(loop, self._bind(providers.connect(self.model)))

    def _bind(self, model: Any) -> Chat:
        try:
            bound: Chat = model.bind_tools(list(self._definitions)) if self._definitions else model
        except NotImplementedError:
            raise ModelUnavailable(f"{self.name} cannot call tools. Use a model with bind_tools.") from None
        return bound


class Request:
    """One request to a connected model."""

    def __init__(self, chat: Chat, messages: list[BaseMessage], config: RunnableConfig, on_text: OnText | None) -> None:
        self._tap = _StreamingTap(on_text) if on_text else _Tap()
        self._config = merge_configs(config, {"callbacks": [self._tap]})
        self._messages = messages
        self._chat = chat

    def send(self) -> Reply:
        return self._tap.finish(self._chat.invoke(self._messages, self._config))

    async def asend(self) -> Reply:
        return self._tap.finish(await self._chat.ainvoke(self._messages, self._config))


class _Tap(BaseCallbackHandler):
    """Collects the raw pieces of calls, whoever it was that asked the model to stream."""

    run_inline = True
    raise_error = True

    def __init__(self) -> None:
        self._pieces: list[Mapping[str, Any]] = []

    def on_chat_model_start(self, *args: Any, **kwargs: Any) -> None:
        self._pieces.clear()  # a fallback model starts afresh

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **kwargs: Any) -> None:
        self._pieces += getattr(getattr(chunk, "message", None), "tool_call_chunks", ())

    def finish(self, message: AIMessage) -> Reply:
        return read_reply(message, self._pieces)


class _StreamingTap(_Tap):
    """Passes text on. LangChain streams for any handler that has the two `tap_output` methods."""

    def __init__(self, on_text: OnText) -> None:
        super().__init__()
        self._on_text = on_text
        self._streamed = False

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **kwargs: Any) -> None:
        super().on_llm_new_token(token, chunk=chunk)
        text = str(chunk.text if chunk else token)
        self._streamed |= bool(text)
        self._on_text(text)

    def finish(self, message: AIMessage) -> Reply:
        reply = super().finish(message)
        if not self._streamed:
            self._on_text(reply.text)
        return reply

    def tap_output_iter(self, run_id: object, output: T) -> T:
        return output

    tap_output_aiter = tap_output_iter
