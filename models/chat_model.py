"""`chat_model`: any of Handrail's models as a LangChain chat model, for `create_agent` or a graph of your own."""

import asyncio
import json
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from functools import lru_cache
from queue import SimpleQueue
from typing import Any

from langchain_core.callbacks import AsyncCallbackManagerForLLMRun, BaseCallbackHandler, CallbackManagerForLLMRun
from langchain_core.language_models import BaseChatModel, LangSmithParams, LanguageModelInput
from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatResult
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.runnables.config import merge_configs
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import PrivateAttr

from handrail.base.background import Stopped, in_thread
from handrail.base.errors import SetupError
from handrail.base.runnable_config import without_inherited_config
from handrail.models.client import ModelClient
from handrail.models.exchange import Exchange
from handrail.models.offer import Definition, Offer
from handrail.models.request import Chat

_TOOLSETS = 32


def chat_model(model: str | Chat, *, context_window: int | None = None) -> BaseChatModel:
    """Return a LangChain chat model whose tool calls are recovered, repaired and steered as in `Agent`.

    It connects at once, and retries transient errors. An unreadable reply goes back to the model at most twice, and
    then stands in `invalid_tool_calls`. It sends the whole history and all tools, and refuses a provider's own tools.

    Args:
        model: A name such as `ollama:qwen3` or `local`, or a LangChain chat model with your own settings.
        context_window: The model's context length in tokens, in place of what its provider reports.
    """
    client = ModelClient(model, context_window)
    connection = client.connect(None)  # LangChain's middleware reads the profile as soon as it is built
    profile: Any = {"tool_calling": True} | ({"max_input_tokens": connection.window} if connection.window else {})
    chat = ChatHandrail(profile=profile)
    chat._client = client
    chat._offering = lru_cache(_TOOLSETS)(
        lambda tools, read_only: client.offering(json.loads(tools), frozenset(read_only))
    )
    return chat


class ChatHandrail(BaseChatModel):
    """Has no `_stream`: streamed text can turn out to be reasoning, so the reply is not the sum of its chunks."""

    _client: ModelClient = PrivateAttr()
    _offering: Callable[[str, tuple[str, ...]], ModelClient] = PrivateAttr()

    @property
    def _llm_type(self) -> str:
        return "handrail"

    @property
    def _identifying_params(self) -> dict[str, Any]:
        return {"model": self._client.name}

    def _get_ls_params(self, stop: list[str] | None = None, **kwargs: Any) -> LangSmithParams:
        provider, _, name = self._client.name.partition(":")
        return super()._get_ls_params(stop, **kwargs) | LangSmithParams(ls_provider=provider, ls_model_name=name)

    def bind_tools(self, tools: Sequence[Any], *, tool_choice: Any = None, **kwargs: Any) -> Chat:
        definitions = [_definition(tool) for tool in tools]
        _offer(tool_choice, definitions)
        kwargs.pop("strict", None)  # each provider is sent strict schemas where it takes them
        # MCP's name for it, which LangChain's MCP tools and the gate's have in their metadata.
        read_only = [tool.name for tool in tools if (getattr(tool, "metadata", None) or {}).get("readOnlyHint")]
        return self.bind(tools=definitions, tool_choice=tool_choice, read_only=read_only, **kwargs)

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> ChatResult:
        exchange = self._exchange(messages, stop, run_manager, **kwargs)
        while True:
            try:
                with without_inherited_config():  # so that streams and traces show one reply, counted once
                    reply = exchange.request(None).send()
                if result := exchange.take(reply):
                    return result
            except Exception as error:
                time.sleep(exchange.pause_after(error))

    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: AsyncCallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> ChatResult:
        exchange = self._exchange(messages, stop, run_manager.get_sync() if run_manager else None, **kwargs)
        while True:
            try:
                request = await asyncio.wrap_future(in_thread(exchange.request, asyncio.get_running_loop()))
                with without_inherited_config():
                    reply = await request.asend()
                if result := exchange.take(reply):
                    return result
            except Exception as error:
                await asyncio.sleep(exchange.pause_after(error))

    def stream(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Iterator[AIMessageChunk]:
        chunks: SimpleQueue[AIMessageChunk | None] = SimpleQueue()
        listener = _Listener(chunks.put)
        future = in_thread(self.invoke, input, listener.added_to(config), **kwargs)
        future.add_done_callback(lambda _: chunks.put(None))
        try:
            yield from iter(chunks.get, None)
            yield from listener.rest_of(future.result())
        finally:
            listener.closed.set()

    async def astream(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[AIMessageChunk]:
        chunks: asyncio.Queue[AIMessageChunk | None] = asyncio.Queue()
        loop = asyncio.get_running_loop()

        def put(chunk: AIMessageChunk | None) -> None:
            loop.call_soon_threadsafe(chunks.put_nowait, chunk)

        listener = _Listener(put)
        task = asyncio.create_task(self.ainvoke(input, listener.added_to(config), **kwargs))
        task.add_done_callback(lambda _: put(None))
        try:
            while chunk := await chunks.get():
                yield chunk
            for chunk in listener.rest_of(await task):
                yield chunk
        finally:
            task.cancel()

    def _exchange(
        self,
        messages: Sequence[Any],
        stop: list[str] | None,
        run_manager: CallbackManagerForLLMRun | None,
        tools: Sequence[Definition] = (),
        tool_choice: Any = None,
        read_only: Sequence[str] = (),
        **options: Any,
    ) -> Exchange:
        options |= {"stop": stop} if stop else {}
        client = self._offering(json.dumps(tools), tuple(read_only))
        return Exchange(client, messages, _offer(tool_choice, tools), options, run_manager)


class _Listener(BaseCallbackHandler):
    """Hands on the chunks of a reply. LangChain streams for any handler that has the two `tap_output` methods."""

    run_inline = True

    def __init__(self, put: Callable[[AIMessageChunk], object]) -> None:
        self._put, self._heard = put, False
        self.closed = threading.Event()

    def added_to(self, config: RunnableConfig | None) -> RunnableConfig:
        return merge_configs(ensure_config(config), {"callbacks": [self]})

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **kwargs: Any) -> None:
        if self.closed.is_set():
            raise Stopped
        self._heard = True
        self._put(chunk.message)

    def rest_of(self, reply: BaseMessage) -> list[AIMessageChunk]:
        """A reply from LangChain's cache has come without chunks."""
        return [] if self._heard else [AIMessageChunk(**reply.model_dump(exclude={"type"}))]

    def tap_output_iter[T](self, run_id: object, output: T) -> T:
        return output

    tap_output_aiter = tap_output_iter


def _definition(tool: Any) -> Definition:
    if isinstance(tool, dict) and tool.get("type", "function") not in ("function", "object"):
        raise SetupError(f"chat_model takes functions only. For the tool {tool['type']!r}, use the provider's class.")
    function = convert_to_openai_tool(tool)["function"]
    return {"type": "function", "function": {"parameters": {"type": "object", "properties": {}}, **function}}


def _offer(tool_choice: Any, definitions: Sequence[Definition]) -> Offer:
    return Offer.of(tool_choice, [definition["function"]["name"] for definition in definitions])
