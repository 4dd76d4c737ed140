"""Reads raw Chat Completions replies, before LangChain drops parts of them or raises on a server's quirks."""

from collections.abc import Iterator
from typing import Any

from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from pydantic_core import to_json

from handrail.models.parsing import repetition
from handrail.models.providers import provider_fields
from handrail.models.reply import joined_calls

DELTA = "handrail_delta"
"""The key of `generation_info` under which a chunk carries its raw delta to `StreamedFields`."""


def normalize_choice(choice: dict[str, Any]) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Make a whole reply's choice safe for LangChain. Return its raw calls, and its fields as `additional_kwargs`."""
    _raise_for_error(choice)
    message = choice["message"] = {"role": "assistant"} | (choice.get("message") or {})  # a filter may leave none
    _split_content(message)
    calls: Any = message.get("tool_calls") or []
    raw = list(map(_raw, calls))
    fields = provider_fields.as_kwargs(
        [provider_fields.of_message(message)], [[provider_fields.of_call(call)] for call in calls]
    )
    for call in calls:
        _, name, text = _raw(call).values()
        is_object = isinstance(text, str) and text.startswith("{")  # LangChain raises on other JSON
        call["function"] = {"name": name or "", "arguments": text if is_object else "{}"}
    return raw, fields


def normalize_streamed_choice(choice: dict[str, Any]) -> None:
    """Fill in the fields that servers leave out. Without them LangChain raises, or silently drops a call."""
    _raise_for_error(choice)
    if choice.get("delta") is None:
        choice["delta"] = {} if choice.get("finish_reason") else None
    delta = choice["delta"] or {}
    _split_content(delta)
    if isinstance(reasoning := delta.get("reasoning_content") or delta.get("reasoning"), str):
        repetition.watch(reasoning, "reasoning")  # LangChain drops it before its callbacks
    for call in delta.get("tool_calls") or ():
        _, name, arguments = _raw(call).values()
        text = arguments if isinstance(arguments, str | None) else to_json(arguments).decode()
        call.update(index=call.get("index"), function=(call.get("function") or {}) | {"name": name, "arguments": text})


class StreamedFields:
    """Collects what LangChain drops from a stream: the provider's own fields, and the words of a refusal."""

    def __init__(self) -> None:
        self._message: list[provider_fields.Fields] = []
        self._calls: list[dict[str, Any]] = []
        self._refusal: list[str] = []

    def take_from(self, chunk: ChatGenerationChunk) -> ChatGenerationChunk:
        delta = (chunk.generation_info or {}).pop(DELTA, {})
        if fields := provider_fields.of_message(delta):
            self._message.append(fields)
        if delta.get("refusal"):
            self._refusal.append(delta["refusal"])
        for call in delta.get("tool_calls") or ():
            self._calls.append(_raw(call) | {"index": call["index"], "fields": provider_fields.of_call(call)})
        return chunk

    def last_chunk(self, source: str) -> Iterator[ChatGenerationChunk]:
        """Yield a chunk with all that was collected, if anything was."""
        calls = [[piece["fields"] for piece in call["pieces"]] for call in joined_calls(self._calls)]
        refusal = {"refusal": "".join(self._refusal)} if self._refusal else {}
        if kwargs := provider_fields.with_source(provider_fields.as_kwargs(self._message, calls), source) | refusal:
            yield ChatGenerationChunk(message=AIMessageChunk(content="", additional_kwargs=kwargs))


def _split_content(message: dict[str, Any]) -> None:
    """Make a field of Mistral's thinking blocks. LangChain would not send them back, and mix strings in with them."""
    blocks = message.get("content")
    if not isinstance(blocks, list) or not all(isinstance(block, dict) for block in blocks):
        return
    message["content"] = "".join(block.get("text") or "" for block in blocks if block.get("type") == "text")
    parts = [part for block in blocks if isinstance(block.get("thinking"), list) for part in block["thinking"]]
    if thinking := "".join(part.get("text") or "" for part in parts):
        message[provider_fields.THINKING] = thinking


def _raise_for_error(choice: dict[str, Any]) -> None:
    """OpenRouter reports a failure in mid-reply inside the choice. LangChain raises this for one beside it."""
    if choice.get("error"):
        raise ValueError(choice["error"])


def _raw(call: dict[str, Any]) -> dict[str, Any]:
    function = call.get("function") or {}
    return {"id": call.get("id"), "name": function.get("name"), "args": function.get("arguments")}
