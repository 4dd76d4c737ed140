"""A model's reply as its provider delivered it, and the message that the history keeps of it."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, ToolCall

from handrail.base.text import well_formed
from handrail.models.parsing.calls import RawCall
from handrail.models.parsing.stop_reasons import is_cut_off, raise_if_unusable
from handrail.models.providers.provider_fields import CALL_FIELDS

__all__ = ["RAW_CALLS", "RawCall", "Reply", "as_written", "joined_calls"]

RAW_CALLS = "raw_tool_calls"
"""The key of `response_metadata` under which a provider may leave calls that nothing has parsed."""

_CALL_BLOCKS = ("tool_use", "function_call", "tool_call", "tool_call_chunk", "invalid_tool_call")


@dataclass(frozen=True)
class Reply:
    message: AIMessage
    calls: list[RawCall]
    cut_off: bool
    """A limit of tokens or a fault of the server ended the reply before the model did."""
    written: list[RawCall] | None = None
    """The calls in the provider's own field, before any repair."""
    feedback: str | None = None
    """What to tell the model instead of taking the text as its answer."""

    @property
    def text(self) -> str:
        return well_formed(str(self.message.text))

    def raw(self) -> dict[str, Any]:
        """Return the reply for the record. Text that the message itself keeps is not repeated."""
        written = self.calls if self.written is None else self.written
        raw: dict[str, Any] = {"calls": [{"name": c.name, "arguments": c.arguments} for c in written]}
        generated = self.message.response_metadata.get("raw_text")
        return raw | {"text": generated} if generated and generated != self.text else raw

    def rewritten(self, calls: Sequence[ToolCall], id: str, notes: Mapping[str, Any]) -> AIMessage:
        """Return the message for the history, with our calls in place of the model's, one for one."""
        # Ids may be repeated or missing. A call without a block of its own gets one from the provider's client.
        by_id: dict[str | None, list[ToolCall]] = {}
        for raw, call in zip(self.calls, calls, strict=True):
            by_id.setdefault(raw.id, []).append(call)
        content = self.message.content
        if isinstance(content, list):
            unplaced = {id: iter(same) for id, same in by_id.items()}
            content = [block for old in content if (block := _rewritten_block(old, unplaced))]
            if self.message.response_metadata.get("output_version") == "v1":  # there the blocks are all that counts
                content += [{**call} for rest in unplaced.values() for call in rest]
        extras = {
            # Some providers keep a signature for each call, under the call's id.
            name: {by_id[k][0]["id"] if k in by_id else k: v for k, v in value.items()}
            if isinstance(value, dict)
            else value
            for name, value in self.message.additional_kwargs.items()
            if value is not None and name not in ("tool_calls", "function_call")
        }
        if CALL_FIELDS in extras:
            extras[CALL_FIELDS] = self._fields_of_calls()
        dropped = (RAW_CALLS, "raw_text", "token_usage")
        metadata = {k: v for k, v in self.message.response_metadata.items() if v and k not in dropped}
        return AIMessage(
            content if isinstance(content, list) and content else self.text,
            id=id,
            tool_calls=list(calls),
            additional_kwargs=extras,
            response_metadata=metadata | dict(notes),
            usage_metadata=self.message.usage_metadata,
        )

    def _fields_of_calls(self) -> list[dict[str, Any]]:
        """Return the provider's fields for each of `calls`, which a repair may have split or dropped."""
        by_id: dict[str | None, list[dict[str, Any]]] = {}
        written = self.calls if self.written is None else self.written
        for call, fields in zip(written, self.message.additional_kwargs[CALL_FIELDS], strict=False):
            by_id.setdefault(call.id, []).append(fields)
        return [by_id[call.id].pop(0) if by_id.get(call.id) else {} for call in self.calls]


def as_written(message: AIMessage, streamed: Sequence[Mapping[str, Any]] = (), tools: Collection[str] = ()) -> Reply:
    """Return the reply with the calls in the provider's own field, unrepaired.

    `streamed` holds the pieces of calls, if any: LangChain would complete a call that was cut off.
    Raises if the provider refused, filtered or disowned the reply, so that none of its calls can run.
    """
    raise_if_unusable(message)
    metadata = message.response_metadata
    calls: Sequence[Mapping[str, Any]] = (
        joined_calls(streamed, tools)
        or metadata.get(RAW_CALLS)
        or _in_blocks(message)
        or [*message.tool_calls, *message.invalid_tool_calls]
    )
    return Reply(
        message,
        [RawCall(call.get("id"), well_formed(call.get("name") or ""), _as_text(call.get("args"))) for call in calls],
        cut_off=is_cut_off(message),
    )


def _in_blocks(message: AIMessage) -> Sequence[Mapping[str, Any]]:
    """Return the calls in the content's blocks, where OpenAI's Responses keep the raw text of the arguments."""
    blocks = message.content if isinstance(message.content, list) else []
    return [
        {"id": block.get("call_id"), "name": block.get("name"), "args": block.get("arguments")}
        for block in blocks
        if isinstance(block, dict) and block.get("type") == "function_call"
    ]


def joined_calls(pieces: Sequence[Mapping[str, Any]], tools: Collection[str] = ()) -> list[dict[str, Any]]:
    """Join streamed pieces into calls, each with its `id`, `name`, `args` and the `pieces` that it came in.

    A piece goes on with the call at its index, unless it brings a name under another id, or a new name.
    """
    calls: list[dict[str, Any]] = []
    at: dict[object, dict[str, Any]] = {}
    for piece in pieces:
        index, id, name = piece.get("index"), piece.get("id"), piece.get("name")
        call = at.get(index)
        if call is None or (name and call["name"] and (index is None or _is_another(call, id, name, tools))):
            call = at[index] = {"id": id, "name": "", "args": [], "pieces": []}
            calls.append(call)
        call["id"] = call["id"] or id
        if name and name != call["name"]:
            call["name"] += name
        call["args"].append(piece.get("args") or "")
        call["pieces"].append(piece)
    return [call | {"args": "".join(call["args"])} for call in calls]


def _is_another(call: Mapping[str, Any], id: str | None, name: str, tools: Collection[str]) -> bool:
    """Whether a piece begins a new call. A name may come in pieces too, but only before the arguments."""
    both_whole = call["name"] in tools and name in tools and call["name"] + name not in tools
    return bool(id and id != call["id"]) or (name != call["name"] and (both_whole or any(call["args"])))


def _as_text(arguments: Any) -> str:
    if isinstance(arguments, str):
        return well_formed(arguments)
    return "" if arguments is None else well_formed(json.dumps(arguments, ensure_ascii=False, default=str))


def _rewritten_block(block: Any, calls: Mapping[str | None, Iterator[ToolCall]]) -> Any:
    """Replace a call's block by ours. Anthropic and OpenAI's Responses also keep each call in the content."""
    if not isinstance(block, dict) or block.get("type") not in _CALL_BLOCKS:
        return block
    call = next(calls.get(block.get("call_id") or block.get("id"), iter(())), None)
    if call is None:
        return None
    if block["type"] == "function_call":
        return block | {"call_id": call["id"], "name": call["name"], "arguments": json.dumps(call["args"])}
    if block["type"] == "tool_use":
        return {"type": "tool_use", "id": call["id"], "name": call["name"], "input": call["args"]}
    return {**call, "type": "tool_call"} | ({"extras": block["extras"]} if "extras" in block else {})
