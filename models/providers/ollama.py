"""`ollama:NAME`, through langchain-ollama. Only this file uses private parts of that package."""

import json
import threading
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import httpx
from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.runnables import Runnable
from langchain_ollama import ChatOllama
from pydantic import PrivateAttr

from handrail.base.schema.grammar import for_grammar
from handrail.base.schema.repair import parse_arguments
from handrail.models.prompted import call_schema
from handrail.models.providers import as_subclass, ollama_context, ollama_engine, ollama_schemas, ollama_server
from handrail.models.providers.ollama_server import Part, astreamed, streamed
from handrail.models.providers.template_probe import TemplateSupport
from handrail.models.providers.tool_choice import offered
from handrail.models.steering.chat import SteeredChat, profile
from handrail.models.steering.reply import MAX_TOKENS, Chunks, SteeredReply
from handrail.prompts import render

Chat = Runnable[LanguageModelInput, AIMessage]
_SMALL_MODEL_PARAMETERS = 10**10
"""A model with fewer is offered fewer tools."""


class OllamaChat(ChatOllama):
    """A `ChatOllama` that drops nothing from a request, and leaves arguments as the model wrote them."""

    _template: TemplateSupport = PrivateAttr(TemplateSupport())
    _lacks_tools: bool = PrivateAttr(False)
    _size: int | None = PrivateAttr(None)
    _is_remote: bool = PrivateAttr(False)
    _streams_logprobs: bool = PrivateAttr(False)

    @property
    def is_small(self) -> bool:
        return self._size < _SMALL_MODEL_PARAMETERS if self._size else not self._is_remote

    def bind_tools(self, tools: Sequence[Any], *, tool_choice: Any = None, **kwargs: Any) -> Chat:
        if self._lacks_tools:
            raise NotImplementedError(f"{self.model} does not support tools.")
        callable_now, must_call = offered(tools, tool_choice)
        if not callable_now:
            return self.bind(**kwargs)
        # All stay in the prompt, so that it begins as it does in the other steps.
        shown = [ollama_schemas.for_prompt(each, nested=self._template.nested) for each in offered(tools, None)[0]]
        if must_call:
            parameters = {each["function"]["name"]: each["function"].get("parameters") or {} for each in callable_now}
            kwargs["format"] = call_schema({name: for_grammar(s) for name, s in parameters.items()})
        return self.bind(tools=shown, **kwargs)

    def bind_schema(self, schema: Mapping[str, Any]) -> Chat:
        """Hold the whole reply to a schema."""
        return self.bind(format=for_grammar(schema))

    def _create_chat_stream(
        self, messages: list[BaseMessage], stop: list[str] | None = None, **kwargs: Any
    ) -> Iterator[Part]:
        yield from map(self._reader(kwargs), streamed(self._client, "/api/chat", self._body(messages, stop, **kwargs)))

    async def _acreate_chat_stream(
        self, messages: list[BaseMessage], stop: list[str] | None = None, **kwargs: Any
    ) -> AsyncIterator[Part]:
        read = self._reader(kwargs)
        async for part in astreamed(self._async_client, "/api/chat", self._body(messages, stop, **kwargs)):
            yield read(part)

    def _reader(self, options: Mapping[str, Any]) -> "_Reader":
        return _Reader(options, keep_logprobs=bool(self._chat_params([], **options).get("logprobs")))

    def _body(self, messages: list[BaseMessage], stop: list[str] | None = None, **kwargs: Any) -> dict[str, Any]:
        params = self._chat_params(messages, stop, **kwargs)
        wires = [self._for_template(message, wire) for message, wire in zip(messages, params["messages"], strict=True)]
        if self._streams_logprobs and params.get("tools") and not params.get("format"):
            params["logprobs"] = True  # the only view of a call whose arguments never end
        return {name: value for name, value in params.items() if value is not None} | {
            "messages": wires if self._template.system or not params.get("tools") else _without_system_role(wires)
        }

    def _for_template(self, message: BaseMessage, wire: dict[str, Any]) -> dict[str, Any]:
        """Rewrite a message so that its calls, or a result's tool and status, get through the model's template."""
        if wire.get("tool_calls") and not self._template.beside_text:
            return wire | {"content": ""}  # the template shows only one of the two, and the calls matter more
        if not isinstance(message, ToolMessage):
            return wire
        text = wire["content"]
        if not (self._template.names and self._template.results) or message.status == "error":
            frame = "ollama/failure" if message.status == "error" else "ollama/result"
            text = render(frame, tool=message.name, result=text)
        return wire | {
            "role": "tool" if self._template.results else "user",
            "content": text,
            "tool_name": message.name,
        }


class SteeredOllamaChat(SteeredChat, OllamaChat):
    """A small model, steered like the embedded one."""

    _engine: ollama_engine.OllamaEngine = PrivateAttr()
    _max_tokens: int = PrivateAttr(MAX_TOKENS)

    def _reply(self, messages: list[BaseMessage], abandoned: threading.Event) -> Chunks:
        return SteeredReply(self._engine, messages, self._tools, self._max_tokens, abandoned).chunks(self.model)


class _Reader:
    """Prepares each part of a reply for ChatOllama."""

    def __init__(self, options: Mapping[str, Any], *, keep_logprobs: bool) -> None:
        self._keep_logprobs = keep_logprobs
        # Under a grammar the server passes a call on as text.
        self._held: list[str] | None = [] if options.get("tools") and options.get("format") else None

    def __call__(self, part: Part) -> Part:
        if not self._keep_logprobs:
            part.pop("logprobs", None)
        message = part.setdefault("message", {})
        if self._held is not None:
            self._held.append(message.get("content") or "")
            message["content"] = "".join(self._held) if part.get("done") else ""
            with suppress(ValueError, KeyError):
                call = parse_arguments(message["content"])
                message |= {
                    "tool_calls": [{"function": {key: call[key] for key in ("name", "arguments")}}],
                    "content": "",
                }
        for call in message.get("tool_calls") or []:
            # Given as an object, ChatOllama would turn each string argument that looks like JSON into a dict.
            call["function"]["arguments"] = json.dumps(call["function"].get("arguments") or {})
        return part


def _without_system_role(wires: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Move the system messages into the user's first message."""
    instructions = [wire["content"] for wire in wires if wire["role"] == "system"]
    rest = [wire for wire in wires if wire["role"] != "system"]
    if not instructions:
        return rest
    first = rest.pop(0) if rest and rest[0]["role"] == "user" else {"role": "user", "content": ""}
    return [first | {"content": "\n\n".join([*instructions, first["content"]])}, *rest]


def connect(name: str, context_window: int | None = None) -> OllamaChat:
    timeout = httpx.Timeout(900, connect=10)  # on a CPU, a long prompt takes minutes before its first token
    return adopt(ChatOllama(model=name, client_kwargs={"timeout": timeout}), context_window)


def adopt(model: ChatOllama, context_window: int | None = None) -> OllamaChat:
    """Return a model with the same settings and clients, configured by what the server reports of it."""
    about = ollama_server.about(model._client, model.model)
    given = model.num_ctx or context_window
    context, num_ctx = ollama_context.context_length(model._client, _settings(model), about, given)
    # Told to think, it also gets its thoughts back in the next step.
    thinks = True if model.reasoning is None and "thinking" in about.capabilities else model.reasoning
    limits = {"image_inputs": not about.lacks("vision")} | ({"max_input_tokens": context} if context else {})
    chat = as_subclass(model, OllamaChat, num_ctx=num_ctx, reasoning=thinks, profile=limits | dict(model.profile or {}))
    body = _settings(chat)
    if ollama_engine.needs_steering(about, context) and not model.format:
        steered = as_subclass(model, SteeredOllamaChat, num_ctx=num_ctx, profile=profile(context))
        steered._engine = ollama_engine.OllamaEngine(model._client, body)
        steered._max_tokens = max(model.num_predict or 0, 0) or about.max_tokens or MAX_TOKENS
        return steered
    if not (about.lacks("tools") or about.is_remote) and (about.has_renderer or about.template):
        chat._template = ollama_server.shown(model._client, body)
    # A model that is not shown its own calls makes them again, so its tools and calls go into the text instead.
    chat._lacks_tools = about.lacks("tools") or not (chat._template.calls and chat._template.earlier_calls)
    chat._size, chat._is_remote = about.size, about.is_remote
    # The server refuses them beside tools under a Jinja template, and they would slow down its MLX runner.
    renders_itself = about.has_renderer or ".Tools" in about.template
    chat._streams_logprobs = renders_itself and about.details.get("format") == "gguf" and not about.is_remote
    return chat


def _settings(model: ChatOllama) -> dict[str, Any]:
    """Return the part of a request that decides how the server loads the model."""
    params = model._chat_params([])
    return {name: params[name] for name in ("model", "options", "keep_alive") if params.get(name) is not None}
