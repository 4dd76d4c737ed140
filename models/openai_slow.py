"""Turns to streaming on an OpenAI-compatible server that takes long, so that a model that loops can be stopped.

A whole reply costs much less CPU than a streamed one, but shows nothing until it ends. So it gets a short time to
arrive. Once one has missed that, the model's replies are streamed.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event
from typing import Any

import httpx2
import openai
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_openai import ChatOpenAI
from pydantic import PrivateAttr

from handrail.models.parsing import repetition

WHOLE_REPLY_TIMEOUT = httpx2.Timeout(30, connect=10)


class StreamsWhenSlow(ChatOpenAI):
    _is_slow: Event = PrivateAttr(default_factory=Event)
    """Copies of the model share it."""

    def _generate(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        if not self._may_stream(kwargs):
            return super()._generate(messages, stop, run_manager, **kwargs)
        if self._tries_whole_reply():
            with self._until_timeout():
                return super()._generate(messages, stop, run_manager, timeout=WHOLE_REPLY_TIMEOUT, **kwargs)
        return self._generate_with_cache(messages, stop, run_manager, stream=True, **kwargs)

    async def _agenerate(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        if not self._may_stream(kwargs):
            return await super()._agenerate(messages, stop, run_manager, **kwargs)
        if self._tries_whole_reply():
            with self._until_timeout():
                return await super()._agenerate(messages, stop, run_manager, timeout=WHOLE_REPLY_TIMEOUT, **kwargs)
        return await self._agenerate_with_cache(messages, stop, run_manager, stream=True, **kwargs)

    def _convert_chunk_to_generation_chunk(self, chunk: dict[str, Any], *args: Any) -> ChatGenerationChunk | None:
        for choice in chunk.get("choices") or ():  # LangChain drops reasoning before its callbacks
            delta = choice.get("delta") or {}
            if isinstance(reasoning := delta.get("reasoning_content") or delta.get("reasoning"), str):
                repetition.watch(reasoning, "reasoning")
        return super()._convert_chunk_to_generation_chunk(chunk, *args)

    def _may_stream(self, options: dict[str, Any]) -> bool:
        """Not OpenAI's own reasoning models, which are often slow, nor against the user's choice or shorter timeout."""
        limit: Any = getattr(self.request_timeout, "read", self.request_timeout)
        limit = limit[1] if isinstance(limit, tuple) else limit  # (connect, read)
        if (limit is not None and limit <= WHOLE_REPLY_TIMEOUT.read) or "timeout" in options:
            return False
        return is_compatible_server(self) and not (self.use_responses_api or self._streaming_disabled(**options))

    def _tries_whole_reply(self) -> bool:
        """A client that retries by itself would wait out the timeout once for each retry."""
        return not (self._is_slow.is_set() or (self.root_client or self.root_async_client).max_retries)

    @contextmanager
    def _until_timeout(self) -> Iterator[None]:
        try:
            yield
        except openai.APITimeoutError as error:
            cause: BaseException | None = error
            while cause and type(cause).__name__ != "ReadTimeout":  # of httpx2, or of the user's own httpx
                cause = cause.__cause__
            if not cause:
                raise
            self._is_slow.set()


def is_compatible_server(model: ChatOpenAI) -> bool:
    client = model.root_client or model.root_async_client
    return client is not None and client.base_url.host != "api.openai.com"


def clients_without_default_retries(model: ChatOpenAI) -> dict[str, Any]:
    """Return the model's client fields without the SDK's own retries, unless the user has asked for some.

    The SDK would send a request that timed out twice more. The graph retries what is worth it.
    """
    changes: dict[str, Any] = {}
    for root, completions in (("root_client", "client"), ("root_async_client", "async_client")):
        client: Any = getattr(model, root)
        is_default = (
            isinstance(client, openai.OpenAI | openai.AsyncOpenAI) and client.max_retries and model.max_retries is None
        )
        if is_default and getattr(model, completions) is client.chat.completions:
            changes[root] = client.with_options(max_retries=0)
            changes[completions] = changes[root].chat.completions
    return changes
