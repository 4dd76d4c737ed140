"""`openai:NAME`: OpenAI, or any compatible server named by `OPENAI_BASE_URL`.

Only this file uses private parts of langchain-openai.
"""

import os
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, Any, Self, cast

import httpx2
import openai
from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_core.prompt_values import ChatPromptValue, PromptValue
from langchain_core.utils.function_calling import convert_to_openai_tool
from langchain_openai import ChatOpenAI
from langchain_openai.chat_models.base import BaseChatOpenAI
from pydantic import PrivateAttr, SecretStr

from handrail.base.errors import ModelUnavailable
from handrail.base.memo import Memo
from handrail.models import portable
from handrail.models.providers import as_subclass, llama_cpp, llama_cpp_engine, provider_fields
from handrail.models.providers.chat_completions import (
    DELTA,
    StreamedFields,
    normalize_choice,
    normalize_streamed_choice,
)
from handrail.models.providers.encoding import Encoded, EncodedTools, in_extra_body
from handrail.models.providers.openai_client import AsyncClient, Client
from handrail.models.providers.slow_replies import NO_KEY, SlowReplies, is_self_hosted, is_shorter
from handrail.models.providers.strict import StrictConverter, without_top_level_conditions
from handrail.models.reply import RAW_CALLS
from handrail.models.request import Chat

OPENAI = "https://api.openai.com/v1"
_ENFORCED = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
_ENFORCED |= {"multipleOf", "pattern", "minItems", "maxItems"}
_STATELESS = {"store": False, "include": ["reasoning.encrypted_content"]}
"""On Responses, the reasoning comes back encrypted, so that OpenAI has to store nothing."""
_offers_tools = ContextVar("offers_tools", default=False)
"""Whether the request that is under way has tools."""


if TYPE_CHECKING:
    _Mixin = BaseChatOpenAI
else:
    _Mixin = object  # as a pydantic model, it would override the fields of the class that it is mixed into


class _KeepsFields(_Mixin):
    """Keeps the raw text of a reply's arguments and the provider's own fields, and sends those fields back."""

    def _get_request_payload(
        self, input_: LanguageModelInput, *, stop: list[str] | None = None, **kwargs: Any
    ) -> dict[str, Any]:
        payload = super()._get_request_payload(input_, stop=stop, **kwargs)
        replies = [message for message in self._convert_input(input_).to_messages() if message.type == "ai"]
        wires = [wire for wire in payload.get("messages", ()) if wire["role"] == "assistant"]
        if len(wires) == len(replies):  # not on Responses, nor where a subclass has rewritten the history
            for wire, reply in zip(wires, replies, strict=True):
                provider_fields.restore(wire, reply, self._source)
        return payload

    @property
    def _sdk(self) -> Any:
        return self.root_client or self.root_async_client

    @property
    def _source(self) -> str:
        """Tells this model from the others in a chain of fallbacks, which are all given the same history."""
        return f"{self.model_name}@{getattr(getattr(self._sdk, 'base_url', None), 'host', '')}"

    def _create_chat_result(
        self, response: dict[str, Any] | openai.BaseModel, generation_info: dict[str, Any] | None = None
    ) -> ChatResult:
        data = response.model_dump(warnings=False) if isinstance(response, openai.BaseModel) else response
        if not isinstance(data, dict):
            raise ModelUnavailable(
                "The server's reply is no chat completion. Check OPENAI_BASE_URL, which ends in /v1."
            )
        self._check_server(data)
        kept = list(map(normalize_choice, data.get("choices") or ()))
        if isinstance(response, openai.BaseModel) and not isinstance(self, OpenAIChat):
            data = cast(Any, type(response).model_construct(**data))  # a subclass may read the SDK's own object
        result = super()._create_chat_result(data, generation_info)
        for generation, (calls, fields) in zip(result.generations, kept, strict=True):
            generation.message.response_metadata[RAW_CALLS] = calls
            generation.message.additional_kwargs |= provider_fields.with_source(fields, self._source)
        return result

    def _stream(self, *args: Any, **kwargs: Any) -> Iterator[ChatGenerationChunk]:
        fields = StreamedFields()
        yield from map(fields.take_from, super()._stream(*args, **kwargs))
        yield from fields.last_chunk(self._source)

    async def _astream(self, *args: Any, **kwargs: Any) -> AsyncIterator[ChatGenerationChunk]:
        fields = StreamedFields()
        async for chunk in super()._astream(*args, **kwargs):
            yield fields.take_from(chunk)
        for chunk in fields.last_chunk(self._source):
            yield chunk

    def _convert_chunk_to_generation_chunk(self, chunk: dict[str, Any], *args: Any) -> ChatGenerationChunk | None:
        self._check_server(chunk)
        for choice in chunk.get("choices") or ():
            normalize_streamed_choice(choice)
        converted = super()._convert_chunk_to_generation_chunk(chunk, *args)
        if converted and chunk.get("choices"):
            converted.generation_info = (converted.generation_info or {}) | {DELTA: chunk["choices"][0]["delta"]}
        return converted

    def _check_server(self, reply: dict[str, Any]) -> None:
        """A hook that sees each raw reply or chunk."""


class OpenAIChat(_KeepsFields, ChatOpenAI):
    """Makes tools strict where it can, encodes each message once, and streams once a self-hosted server is slow."""

    _encoded: Memo[Encoded] = PrivateAttr(default_factory=Memo)
    _ignores_tools: bool | None = PrivateAttr(None)
    _slow: SlowReplies = PrivateAttr(default_factory=SlowReplies)
    may_use_responses: bool = True
    """False if the user has asked for Chat Completions."""

    @property
    def takes_images_in_results(self) -> bool:
        return self._use_responses_api(self._default_params)

    @property
    def ignores_required(self) -> bool:
        """llama.cpp lets a model write prose before a required call, and a small one never gets to the call."""
        return self._ignores_tools is not None

    @property
    def uses_responses_for_tools(self) -> bool:
        """Whether LangChain picks Responses by the model's name, and only because a request has tools."""
        with_tools = self._default_params | {"tools": [{"type": "function"}]}
        return self._use_responses_api(with_tools) and not self._use_responses_api(self._default_params)

    def without(self, features: Collection[str]) -> Self:
        """Return the model on the API that its server takes tools on.

        GPT-5.6 and later take tools on Chat Completions only with reasoning off. That is the last resort, for a
        server without Responses, and never overrides an effort that the user has set.
        """
        if "tools with reasoning" not in features:
            return self.model_copy(update={"use_responses_api": False}) if "responses" in features else self
        if self.may_use_responses and "responses" not in features:
            changes = _STATELESS | {"use_responses_api": True, "stream_usage": None}
            return self.model_copy(update=changes | ({"store": True} if self.store else {}))
        effort = self._default_params.get("reasoning_effort") or "none"
        return self.model_copy(update={"use_responses_api": False, "reasoning_effort": effort})

    def bind_tools(self, tools: Sequence[Any], *, strict: bool | None = None, **kwargs: Any) -> Chat:
        # Only OpenAI's own models are known to write null for an argument that they would have left out.
        is_openai = (self.profile or {}).get("structured_output") or not self.openai_api_base
        converter = StrictConverter(_ENFORCED, "nullable" if is_openai else "refused")
        made = []
        for definition in map(convert_to_openai_tool, tools):
            function = without_top_level_conditions(definition)
            whole = function["parameters"] == definition["function"].get("parameters")
            if whole and strict is not False and (schema := converter.convert(function["parameters"])):
                function |= {"parameters": schema, "strict": True}
            made.append({"type": "function", "function": function})
        bound: Any = super().bind_tools(made, **kwargs)
        return self.bind(**bound.kwargs | {"tools": EncodedTools(bound.kwargs["tools"])})

    def bind_schema(self, schema: dict[str, Any]) -> Chat:
        """Hold the reply's text to a JSON schema. As a named parameter, it would make the SDK parse the reply."""
        form = {"type": "json_schema", "json_schema": {"name": "call", "schema": schema}}
        return self.bind(extra_body={**(self.extra_body or {}), "response_format": form})

    def _get_invocation_params(self, stop: list[str] | None = None, **kwargs: Any) -> dict[str, Any]:
        """LangChain would look through all tools, twice a step, for the credentials of those that OpenAI hosts."""
        functions = {"tools": kwargs.pop("tools")} if isinstance(kwargs.get("tools"), EncodedTools) else {}
        return super()._get_invocation_params(stop, **kwargs) | functions

    def _convert_input(self, model_input: LanguageModelInput) -> PromptValue:
        """LangChain would validate each message again at every step."""
        if isinstance(model_input, list) and all(issubclass(kind, BaseMessage) for kind in set(map(type, model_input))):
            return ChatPromptValue.model_construct(messages=model_input)
        return super()._convert_input(model_input)

    def _get_request_payload(
        self, input_: LanguageModelInput, *, stop: list[str] | None = None, **kwargs: Any
    ) -> dict[str, Any]:
        whole = super()._get_request_payload
        if self._use_responses_api({**self._default_params, **kwargs}):
            # Unless it was told which API to use, LangChain looks at the tools again to choose.
            return in_extra_body(whole(input_, stop=stop, **kwargs), "input", *["tools"] * bool(self.use_responses_api))
        messages = self._convert_input(input_).to_messages()
        wires = self._encoded.get_each(messages)
        new = [index for index, wire in enumerate(wires) if wire is None]
        payload = whole([_for_chat_completions(messages[index]) for index in new], stop=stop, **kwargs)
        for index, wire in zip(new, payload["messages"], strict=True):
            wires[index] = self._encoded.put(messages[index], Encoded(wire))
        _offers_tools.set("tools" in payload)
        return in_extra_body(payload | {"messages": wires}, "messages", "tools")

    def _generate(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        usage = kwargs.pop("stream_usage", self.stream_usage)  # a whole request has no such option
        if not self._may_stream(kwargs):
            return super()._generate(messages, stop, run_manager, **kwargs)
        if self._tries_whole_reply():
            with self._slow.watching(self._sdk.api_key) as options:
                return super()._generate(messages, stop, run_manager, **options, **kwargs)
        return self._generate_with_cache(messages, stop, run_manager, stream=True, stream_usage=usage, **kwargs)

    async def _agenerate(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        usage = kwargs.pop("stream_usage", self.stream_usage)
        if not self._may_stream(kwargs):
            return await super()._agenerate(messages, stop, run_manager, **kwargs)
        if self._tries_whole_reply():
            with self._slow.watching(self._sdk.api_key) as options:
                return await super()._agenerate(messages, stop, run_manager, **options, **kwargs)
        return await self._agenerate_with_cache(messages, stop, run_manager, stream=True, stream_usage=usage, **kwargs)

    @property
    def self_hosted(self) -> bool:
        """Whether the user runs the model. A private server that has closed weights is a gateway, which is billed."""
        is_private = bool(self._sdk) and is_self_hosted(self._sdk.base_url.host)
        return is_private and (self.profile or {}).get("open_weights") is not False

    def _may_stream(self, options: dict[str, Any]) -> bool:
        """Whether we may ask for a stream on our own: on a self-hosted server, and not against the user's settings."""
        if self.use_responses_api or "timeout" in options or is_shorter(self.request_timeout) or not self._sdk:
            return False
        return is_self_hosted(self._sdk.base_url.host) and not self._streaming_disabled(**options)

    def _tries_whole_reply(self) -> bool:
        """A client that retries by itself would wait out the timeout once for each retry."""
        return not (self._slow.seen or self._sdk.max_retries)

    def _check_server(self, reply: dict[str, Any]) -> None:
        if not llama_cpp.matches_fingerprint(reply.get("system_fingerprint")) or not _offers_tools.get():
            return
        if self._ignores_tools is None:
            self._ignores_tools = llama_cpp.ignores_tools(str(self._sdk.base_url), self._sdk.api_key, self.model_name)
        if self._ignores_tools:
            raise llama_cpp.ToolsIgnored


def _for_chat_completions(message: Any) -> Any:
    """Drop the blocks of a reply that the same model gave through Responses."""
    return portable.neutral(message) if message.response_metadata.get("object") == "response" else message


def connect(name: str, context_window: int | None = None) -> OpenAIChat | llama_cpp_engine.SteeredOpenAIChat:
    server, key = os.environ.get("OPENAI_BASE_URL"), os.environ.get("OPENAI_API_KEY")
    if not key and not server:
        raise ModelUnavailable(
            f"openai:{name} needs a key. Set OPENAI_API_KEY, or OPENAI_BASE_URL for a compatible server."
        )
    key = key or NO_KEY
    options: dict[str, Any] = {"api_key": key, "base_url": server or OPENAI, "max_retries": 0}
    options["timeout"] = openai.Timeout(600, connect=10)
    tls = httpx2.create_ssl_context()
    client, async_client = Client(tls, **options), AsyncClient(tls, **options)
    model = OpenAIChat(
        model=name,
        api_key=SecretStr(key),
        base_url=server or None,
        use_responses_api=False if server else None,
        stream_usage=True,
        require_finish_signal=True,
        root_client=client,
        client=client.for_langchain,
        root_async_client=async_client,
        async_client=async_client.for_langchain,
    )
    if server and (steered := llama_cpp_engine.steered(model, context_window)):
        return steered
    if server or name.startswith("ft:") or (model.profile or {}).get("reasoning_output") is False:
        return model
    return model.model_copy(update={"use_responses_api": True, **_STATELESS})  # only there is reasoning kept


def adopt(model: ChatOpenAI) -> OpenAIChat:
    return as_subclass(
        model,
        OpenAIChat,
        require_finish_signal=model.require_finish_signal is not False,
        may_use_responses=model.use_responses_api is not False,
        **_clients_without_default_retries(model),
    )


def keeping_fields(model: BaseChatOpenAI) -> BaseChatOpenAI:
    """Return a copy of the user's own subclass that also sends a provider's fields back. Its overrides still run."""
    return model if isinstance(model, _KeepsFields) else as_subclass(model, _with_fields(type(model)))


@cache
def _with_fields(kind: type) -> Any:
    return type(kind.__name__, (_KeepsFields, kind), {"__module__": kind.__module__})


def _clients_without_default_retries(model: ChatOpenAI) -> dict[str, Any]:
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
