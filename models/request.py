"""One request to a model: passes its text on as it comes, and collects the raw pieces of its calls."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import merge_configs

from handrail.models.reply import Reply, read_reply

T = TypeVar("T")
Chat = Runnable[LanguageModelInput, AIMessage]
OnText = Callable[[str], None]
Schemas = Mapping[str, Mapping[str, Any]]


class Request:
    def __init__(
        self, chat: Chat, messages: list[BaseMessage], config: RunnableConfig, on_text: OnText | None, schemas: Schemas
    ) -> None:
        """`schemas` holds the parameters of each tool that may be called, by its name."""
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
