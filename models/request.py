"""One request to a model: passes its prose on as it comes, and collects the raw pieces of its calls."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any
from uuid import uuid4

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager, Callbacks
from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.constants import TAG_NOSTREAM

from handrail.base.text import well_formed
from handrail.models.parsing.calls import Schemas, Toolset
from handrail.models.parsing.quotations import Quotations
from handrail.models.parsing.read_reply import read_reply
from handrail.models.parsing.repetition import RepetitionGuard, stopped_reply
from handrail.models.parsing.scanner import Scanner
from handrail.models.relay import listeners, relay
from handrail.models.reply import Reply

__all__ = ["Chat", "OnText", "Request", "Schemas"]

Chat = Runnable[LanguageModelInput, AIMessage]
OnText = Callable[[str], None]


class Request:
    def __init__(
        self,
        chat: Chat,
        messages: list[BaseMessage],
        history: Sequence[BaseMessage],
        schemas: Schemas,
        config: RunnableConfig,
        on_text: OnText | None,
        on_restart: Callable[[], None],
        *,
        untagged: bool = True,
        on_reasoning: OnText | None = None,
    ) -> None:
        """`schemas` holds the parameters of each tool that may be called, by its name.

        `history` is `messages` before they were rewritten for the server, so that its results are still results.
        `on_restart` is called when the text so far has turned out to be no part of the answer.
        `untagged` says whether to search the text for calls outside a model family's tags.
        """
        self.received: AIMessage | None = None
        """The reply as it came. It is billed even if reading it raises."""
        self._untagged = untagged
        self._messages, self._history, self._schemas = messages, history, schemas
        self._chat = chat
        self._guard = RepetitionGuard(history)
        self._collector = _Collector(self._guard)
        tags = []
        if on_text or listeners(config):
            self._collector = _StreamingCollector(
                self._guard,
                lambda: Scanner(Toolset(schemas), Quotations(history), untagged=untagged),
                config,
                on_text,
                on_restart,
            )
            tags = [TAG_NOSTREAM] if listeners(config) else []
        callbacks = _copied_manager(config.get("callbacks"))
        callbacks.add_handler(self._collector)
        self._reasoning = _ReasoningRelay(on_reasoning) if on_reasoning else None
        if self._reasoning:
            self._guard.on_reasoning = self._reasoning.on_raw
            callbacks.add_handler(self._reasoning)
        self._config: RunnableConfig = {**config, "callbacks": callbacks, "tags": [*config.get("tags", ()), *tags]}

    def send(self) -> Reply:
        message = None
        with self._guard.watching():
            message = self._chat.invoke(self._messages, self._config)
        return self._finish(self._read(message) if message else stopped_reply())

    async def asend(self) -> Reply:
        message = None
        with self._guard.watching():
            message = await self._chat.ainvoke(self._messages, self._config)
        return self._finish(self._read(message) if message else stopped_reply())

    def _read(self, message: AIMessage) -> Reply:
        self.received = message
        reply = read_reply(message, self._collector.pieces, self._schemas, self._history, untagged=self._untagged)
        if reply.cut_off:  # a loop that was not streamed ends at the server's limit of tokens
            last = reply.calls[-1].arguments if reply.calls else ""
            if self._guard.ends_in_loop(str(message.text), "text") or self._guard.ends_in_loop(last, "arguments"):
                return stopped_reply(message)
        return reply

    def _finish(self, reply: Reply) -> Reply:
        if self._reasoning:
            self._reasoning.finish(reply)
        self._collector.finish(reply)
        return reply


def _copied_manager(callbacks: Callbacks) -> BaseCallbackManager:
    if isinstance(callbacks, BaseCallbackManager):
        return callbacks.copy()
    return BaseCallbackManager(list(callbacks or ()), list(callbacks or ()))


def _reasoning(chunk: BaseMessage) -> str:
    """Return the reasoning in a streamed chunk: in a field beside the content, or in blocks of it."""
    if isinstance(chunk.content, str) or not chunk.content:
        extras = chunk.additional_kwargs
        return next(
            (text for key in ("reasoning_content", "reasoning") if isinstance(text := extras.get(key), str)), ""
        )
    return "".join(block.get("reasoning", "") for block in chunk.content_blocks if block["type"] == "reasoning")


class _ReasoningRelay(BaseCallbackHandler):
    """Passes reasoning on once, from the first of its sources that has any: the wire, the chunks or the reply."""

    run_inline = True
    raise_error = True

    def __init__(self, on_reasoning: OnText) -> None:
        self._on_reasoning = on_reasoning
        self._source: str | None = None

    def on_chat_model_start(self, *args: Any, **kwargs: Any) -> None:
        self._source = None

    def on_raw(self, piece: str) -> None:
        self._pass_on("wire", piece)

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **kwargs: Any) -> None:
        if message := getattr(chunk, "message", None):
            self._pass_on("chunks", _reasoning(message))

    def finish(self, reply: Reply) -> None:
        self._pass_on("reply", _reasoning(reply.message))

    def _pass_on(self, source: str, piece: str) -> None:
        if piece and self._source in (None, source):
            self._source = source
            self._on_reasoning(well_formed(piece))


class _Collector(BaseCallbackHandler):
    """Collects the raw pieces of calls and watches for a loop, whoever it was that asked the model to stream."""

    run_inline = True
    raise_error = True

    def __init__(self, guard: RepetitionGuard) -> None:
        self._guard = guard
        self.pieces: list[Mapping[str, Any]] = []

    def on_chat_model_start(self, *args: Any, **kwargs: Any) -> None:
        self.pieces.clear()  # a fallback model starts afresh
        self._guard.clear()

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **kwargs: Any) -> None:
        message = getattr(chunk, "message", None)
        pieces = getattr(message, "tool_call_chunks", ())
        self.pieces += pieces
        self._guard.feed("text", str(chunk.text if chunk else token))
        self._guard.feed(
            "arguments", "".join((piece.get("name") or "") + (piece.get("args") or "") for piece in pieces)
        )
        if message:
            self._guard.feed("reasoning", _reasoning(message))

    def finish(self, reply: Reply) -> None:
        pass


class _StreamingCollector(_Collector):
    """Passes prose on. LangChain streams for any handler that has the two `tap_output` methods."""

    def __init__(
        self,
        guard: RepetitionGuard,
        new_scanner: Callable[[], Scanner],
        config: RunnableConfig,
        on_text: OnText | None,
        on_restart: Callable[[], None],
    ) -> None:
        super().__init__(guard)
        self._new_scanner, self._config, self._on_text, self._on_restart = new_scanner, config, on_text, on_restart
        self._scanner = new_scanner()
        self._emitted: list[str] = []
        self._id = uuid4().hex  # clients merge chunks by it, and some servers give every reply the same one

    def on_chat_model_start(self, *args: Any, **kwargs: Any) -> None:
        super().on_chat_model_start()
        self._scanner = self._new_scanner()
        self._restart()

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **kwargs: Any) -> None:
        super().on_llm_new_token(token, chunk=chunk)
        prose = self._scanner.feed(well_formed(str(chunk.text if chunk else token)))
        if self._scanner.retracted:
            self._scanner.retracted = False
            self._restart()
        self._emit(prose)

    def finish(self, reply: Reply) -> None:
        """Emit the text that has not been emitted yet, which is all of it if the model did not stream."""
        passed, text = "".join(self._emitted), reply.text
        if not (text.startswith(passed) or text == passed.rstrip()):
            self._restart()
            passed = ""
        if not reply.cut_off:  # or what was held back may be half a call
            self._emit(text[len(passed) :])
        if listeners(self._config):
            reply.message.id = self._id

    def _emit(self, prose: str) -> None:
        if self._on_text:
            self._on_text(prose)  # even nothing, so that the run can be stopped while text is held back
        if prose:
            self._emitted.append(prose)
            relay(AIMessageChunk(content=prose, id=self._id), self._config)

    def _restart(self) -> None:
        if self._emitted:
            self._emitted, self._id = [], uuid4().hex
            if self._on_text:
                self._on_restart()

    def tap_output_iter[T](self, run_id: object, output: T) -> T:
        return output

    tap_output_aiter = tap_output_iter
