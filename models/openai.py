"""`openai:NAME`: OpenAI, or any compatible server named by `OPENAI_BASE_URL`."""

import os
from typing import Any

import openai
from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatResult
from langchain_openai import ChatOpenAI
from pydantic import PrivateAttr, SecretStr

from handrail.base.errors import ModelUnavailable
from handrail.base.memo import Memo
from handrail.base.secrets import remember_password
from handrail.models.reply import RAW_CALLS


class OpenAIChat(ChatOpenAI):
    """Keeps the raw text of a call's arguments, and encodes each message of a history once."""

    _encoded: Memo[dict[str, Any]] = PrivateAttr(default_factory=Memo)

    def _get_request_payload(
        self, input_: LanguageModelInput, *, stop: list[str] | None = None, **kwargs: Any
    ) -> dict[str, Any]:
        if self._use_responses_api({**self._default_params, **kwargs}):
            return super()._get_request_payload(input_, stop=stop, **kwargs)
        messages = self._convert_input(input_).to_messages()
        encoded = self._encoded
        new: list[BaseMessage] = [message for message in messages if encoded.get(message) is None]
        payload = super()._get_request_payload(new, stop=stop, **kwargs)
        for message, wire in zip(new, payload["messages"], strict=True):
            encoded.put(message, wire)
        # The SDK walks through every value of a named parameter, but sends `extra_body` as it is.
        body = {"messages": [encoded.get(message) for message in messages]}
        if "tools" in payload:
            body["tools"] = payload.pop("tools")
        return payload | {"messages": [], "extra_body": (payload.get("extra_body") or {}) | body}

    def _create_chat_result(
        self, response: dict[str, Any] | openai.BaseModel, generation_info: dict[str, Any] | None = None
    ) -> ChatResult:
        data = response.model_dump(warnings=False) if isinstance(response, openai.BaseModel) else response
        result = super()._create_chat_result(data, generation_info)
        for generation, choice in zip(result.generations, data["choices"], strict=True):
            calls = [(call, call.get("function") or {}) for call in choice["message"].get("tool_calls") or []]
            generation.message.response_metadata[RAW_CALLS] = [
                {"id": call.get("id"), "name": function.get("name"), "args": function.get("arguments")}
                for call, function in calls
            ]
        return result


def connect(name: str) -> OpenAIChat:
    server, key = os.environ.get("OPENAI_BASE_URL"), os.environ.get("OPENAI_API_KEY")
    if not key and not server:
        raise ModelUnavailable(
            f"openai:{name} needs a key. Set OPENAI_API_KEY, or OPENAI_BASE_URL for a compatible server."
        )
    remember_password(server or "")
    return OpenAIChat(
        model=name,
        api_key=SecretStr(key or "none"),  # most local servers want none, but the SDK insists
        base_url=server or None,
        use_responses_api=False if server else None,
        stream_usage=True,
        timeout=openai.Timeout(600, connect=10),
        # The shared default client would outlive the event loop that its connections belong to.
        http_async_client=openai.DefaultAsyncHttpxClient(),
    )
