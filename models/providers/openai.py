"""`openai:NAME`: OpenAI, or any compatible server named by `OPENAI_BASE_URL`."""

import os
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, Self

import httpx2
import openai
from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_core.prompt_values import ChatPromptValue, PromptValue
from langchain_core.utils.function_calling import convert_to_openai_tool
from langchain_openai import ChatOpenAI
from pydantic import PrivateAttr, SecretStr
from pydantic_core import to_json

from handrail.base.errors import ModelUnavailable
from handrail.base.memo import Memo
from handrail.models import portable
from handrail.models.openai_slow import StreamsWhenSlow, clients_without_default_retries
from handrail.models.providers import as_subclass, llama_cpp, provider_fields
from handrail.models.providers.encoding import Encoded, EncodedTools, past_the_sdk
from handrail.models.providers.openai_client import AsyncClient, Client
from handrail.models.providers.strict import Tightening, plain_at_the_top
from handrail.models.reply import RAW_CALLS, joined_calls
from handrail.models.request import Chat

OPENAI = "https://api.openai.com/v1"
_ENFORCED = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
_ENFORCED |= {"multipleOf", "pattern", "minItems", "maxItems"}
_STATELESS = {"store": False, "include": ["reasoning.encrypted_content"]}
"""On Responses, the reasoning comes back encrypted, so that OpenAI has to store nothing."""
_DELTA = "handrail_delta"
"""The key of `generation_info` under which a chunk carries its raw delta, as far as `_Deltas`."""
_offers_tools = ContextVar("offers_tools", default=False)
"""Whether the request that is under way has tools."""


class OpenAIChat(StreamsWhenSlow):
    """Makes tools strict where it can, keeps the raw text of arguments, and encodes each message once."""

    _encoded: Memo[Encoded] = PrivateAttr(default_factory=Memo)
    _ignores_tools: bool | None = PrivateAttr(None)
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
        optional = "nullable" if is_openai else "refused"
        made = []
        for definition in map(convert_to_openai_tool, tools):
            function = plain_at_the_top(definition)
            whole = function["parameters"] == definition["function"].get("parameters")
            if whole and strict is not False and (schema := Tightening(_ENFORCED, optional).of(function["parameters"])):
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
            return past_the_sdk(whole(input_, stop=stop, **kwargs), "input", *["tools"] * bool(self.use_responses_api))
        messages = self._convert_input(input_).to_messages()
        wires = self._encoded.get_each(messages)
        new = [index for index, wire in enumerate(wires) if wire is None]
        payload = whole([_for_chat_completions(messages[index]) for index in new], stop=stop, **kwargs)
        for index, wire in zip(new, payload["messages"], strict=True):
            wires[index] = self._encoded.put(messages[index], Encoded(provider_fields.restored(wire, messages[index])))
        _offers_tools.set("tools" in payload)
        return past_the_sdk(payload | {"messages": wires}, "messages", "tools")

    def _create_chat_result(
        self, response: dict[str, Any] | openai.BaseModel, generation_info: dict[str, Any] | None = None
    ) -> ChatResult:
        data = response.model_dump(warnings=False) if isinstance(response, openai.BaseModel) else response
        if not isinstance(data, dict):
            raise ModelUnavailable(
                "The server's reply is no chat completion. Check OPENAI_BASE_URL, which ends in /v1."
            )
        self._check_server(data)
        choices = data.get("choices") or ()
        for choice in choices:
            _raise_its_error(choice)
            choice["message"] = {"role": "assistant"} | (choice.get("message") or {})  # a filter may leave none
        raw = [[_raw(call) for call in _calls(choice, "message")] for choice in choices]
        fields = [
            provider_fields.as_kwargs(
                [provider_fields.of_message(choice["message"])],
                [[provider_fields.of_call(call)] for call in _calls(choice, "message")],
            )
            for choice in choices
        ]
        for call in [call for choice in choices for call in _calls(choice, "message")]:
            _, name, text = _raw(call).values()
            is_object = isinstance(text, str) and text.startswith("{")  # LangChain raises on other JSON
            call["function"] = {"name": name or "", "arguments": text if is_object else "{}"}
        result = super()._create_chat_result(data, generation_info)
        for generation, calls, kwargs in zip(result.generations, raw, fields, strict=True):
            generation.message.response_metadata[RAW_CALLS] = calls
            generation.message.additional_kwargs |= kwargs
        return result

    def _stream(self, *args: Any, **kwargs: Any) -> Iterator[ChatGenerationChunk]:
        deltas = _Deltas()
        yield from map(deltas.take_from, super()._stream(*args, **kwargs))
        yield from deltas.last_chunk()

    async def _astream(self, *args: Any, **kwargs: Any) -> AsyncIterator[ChatGenerationChunk]:
        deltas = _Deltas()
        async for chunk in super()._astream(*args, **kwargs):
            yield deltas.take_from(chunk)
        for chunk in deltas.last_chunk():
            yield chunk

    def _convert_chunk_to_generation_chunk(self, chunk: dict[str, Any], *args: Any) -> ChatGenerationChunk | None:
        self._check_server(chunk)
        # Servers leave out fields, without which LangChain would raise, or drop a call in silence.
        for choice in chunk.get("choices") or ():
            _raise_its_error(choice)
            if choice.get("delta") is None:
                choice["delta"] = {} if choice.get("finish_reason") else None
            for call in _calls(choice, "delta"):
                _, name, arguments = _raw(call).values()
                text = arguments if isinstance(arguments, str | None) else to_json(arguments).decode()
                function = (call.get("function") or {}) | {"name": name, "arguments": text}
                call.update(index=call.get("index"), function=function)
        converted = super()._convert_chunk_to_generation_chunk(chunk, *args)
        if converted and chunk.get("choices"):
            converted.generation_info = (converted.generation_info or {}) | {_DELTA: chunk["choices"][0]["delta"]}
        return converted

    def _check_server(self, reply: dict[str, Any]) -> None:
        if not llama_cpp.matches_fingerprint(reply.get("system_fingerprint")) or not _offers_tools.get():
            return
        if self._ignores_tools is None:
            client = self.root_client or self.root_async_client
            self._ignores_tools = llama_cpp.ignores_tools(str(client.base_url), client.api_key, self.model_name)
        if self._ignores_tools:
            raise llama_cpp.ToolsIgnored


class _Deltas:
    """Collects what LangChain drops from a stream: the provider's own fields, and the words of a refusal."""

    def __init__(self) -> None:
        self._message: list[provider_fields.Fields] = []
        self._calls: list[dict[str, Any]] = []
        self._refusal: list[str] = []

    def take_from(self, chunk: ChatGenerationChunk) -> ChatGenerationChunk:
        delta = (chunk.generation_info or {}).pop(_DELTA, {})
        if fields := provider_fields.of_message(delta):
            self._message.append(fields)
        if delta.get("refusal"):
            self._refusal.append(delta["refusal"])
        for call in delta.get("tool_calls") or ():
            self._calls.append(_raw(call) | {"index": call["index"], "fields": provider_fields.of_call(call)})
        return chunk

    def last_chunk(self) -> Iterator[ChatGenerationChunk]:
        """Yield a chunk with all that was collected, if anything was."""
        calls = [[piece["fields"] for piece in call["pieces"]] for call in joined_calls(self._calls)]
        refusal = {"refusal": "".join(self._refusal)} if self._refusal else {}
        if kwargs := provider_fields.as_kwargs(self._message, calls) | refusal:
            yield ChatGenerationChunk(message=AIMessageChunk(content="", additional_kwargs=kwargs))


def _for_chat_completions(message: Any) -> Any:
    """Drop the blocks of a reply that the same model gave through Responses."""
    return portable.neutral(message) if message.response_metadata.get("object") == "response" else message


def _raise_its_error(choice: dict[str, Any]) -> None:
    """OpenRouter reports a failure in mid-reply inside the choice. LangChain raises this for one beside it."""
    if choice.get("error"):
        raise ValueError(choice["error"])


def _calls(choice: dict[str, Any], key: str) -> list[dict[str, Any]]:
    return (choice.get(key) or {}).get("tool_calls") or []


def _raw(call: dict[str, Any]) -> dict[str, Any]:
    function = call.get("function") or {}
    return {"id": call.get("id"), "name": function.get("name"), "args": function.get("arguments")}


def connect(name: str, context_window: int | None = None) -> OpenAIChat:
    server, key = os.environ.get("OPENAI_BASE_URL"), os.environ.get("OPENAI_API_KEY")
    if not key and not server:
        raise ModelUnavailable(
            f"openai:{name} needs a key. Set OPENAI_API_KEY, or OPENAI_BASE_URL for a compatible server."
        )
    key = key or "none"  # most local servers want none, but the SDK insists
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
    if server or name.startswith("ft:") or (model.profile or {}).get("reasoning_output") is False:
        return model
    return model.model_copy(update={"use_responses_api": True, **_STATELESS})  # only there is reasoning kept


def adopt(model: ChatOpenAI) -> OpenAIChat:
    return as_subclass(
        model,
        OpenAIChat,
        require_finish_signal=model.require_finish_signal is not False,
        may_use_responses=model.use_responses_api is not False,
        **clients_without_default_retries(model),
    )
