"""`ollama:NAME`, through langchain-ollama."""

import json
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any

import httpx
from langchain_core.messages import BaseMessage
from langchain_ollama import ChatOllama
from pydantic import PrivateAttr

from handrail.base.memo import Memo
from handrail.models.ollama_server import context_length


class OllamaChat(ChatOllama):
    """Sends schemas whole, leaves arguments as the model wrote them, and encodes each message once.

    The request bypasses the client's own types, which drop bounds, nested properties and `truncate`.
    """

    _encoded: Memo[dict[str, Any]] = PrivateAttr(default_factory=Memo)

    def _create_chat_stream(
        self, messages: list[BaseMessage], stop: list[str] | None = None, **kwargs: Any
    ) -> Iterator[Mapping[str, Any] | str]:
        body = self._body(messages, stop, **kwargs)
        yield from map(_untouched, self._client._request(dict, "POST", "/api/chat", json=body, stream=True))

    async def _acreate_chat_stream(
        self, messages: list[BaseMessage], stop: list[str] | None = None, **kwargs: Any
    ) -> AsyncIterator[Mapping[str, Any] | str]:
        body = self._body(messages, stop, **kwargs)
        async for part in await self._async_client._request(dict, "POST", "/api/chat", json=body, stream=True):
            yield _untouched(part)

    def _body(self, messages: list[BaseMessage], stop: list[str] | None, **kwargs: Any) -> dict[str, Any]:
        encoded = self._encoded
        new = [message for message in messages if encoded.get(message) is None]
        params = self._chat_params(new, stop, **kwargs)
        for message, wire in zip(new, params["messages"], strict=True):
            encoded.put(message, wire | ({"tool_name": message.name} if message.type == "tool" else {}))
        return {name: value for name, value in params.items() if value is not None} | {
            "messages": [encoded.get(message) for message in messages],
            "stream": True,
            "truncate": False,  # or the server would silently drop old messages, the request among them
        }


def _untouched(part: dict[str, Any]) -> dict[str, Any]:
    """Given as an object, ChatOllama would turn each string argument that looks like JSON into a dict."""
    for call in part.get("message", {}).get("tool_calls") or []:
        call["function"]["arguments"] = json.dumps(call["function"].get("arguments") or {})
    return part


def connect(name: str, context_window: int | None = None) -> OllamaChat:
    timeout = httpx.Timeout(900, connect=10)  # on a CPU, a long prompt takes minutes before its first token
    length = context_length(name)
    return OllamaChat(model=name, num_ctx=context_window or length, client_kwargs={"timeout": timeout})


def adopt(model: ChatOllama) -> OllamaChat:
    """A user's own model, with its settings."""
    return OllamaChat(**{name: getattr(model, name) for name in model.model_fields_set})
