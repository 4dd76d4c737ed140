"""Reads a model's reply into its text and its calls, with the arguments as the model wrote them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, ToolCall

from handrail.base.text import well_formed

RAW_CALLS = "raw_tool_calls"
"""The key of `response_metadata` under which a provider may leave calls that nothing has parsed."""

_CUT_OFF = ("length", "max_tokens", "max_output_tokens", "model_context_window_exceeded")
_CALL_BLOCKS = ("tool_use", "function_call", "tool_call", "tool_call_chunk", "invalid_tool_call")


@dataclass(frozen=True)
class RawCall:
    id: str | None
    name: str
    arguments: str


@dataclass(frozen=True)
class Reply:
    message: AIMessage
    calls: list[RawCall]
    cut_off: bool
    """The reply reached the model's limit of tokens."""

    @property
    def text(self) -> str:
        return well_formed(str(self.message.text or self.message.additional_kwargs.get("refusal") or ""))

    def raw(self) -> dict[str, Any]:
        """The reply for the record. Text that the message itself keeps is not repeated."""
        raw: dict[str, Any] = {"calls": [{"name": c.name, "arguments": c.arguments} for c in self.calls]}
        generated = self.message.response_metadata.get("raw_text")
        return raw | {"text": generated} if generated and generated != self.text else raw

    def rewritten(self, calls: Sequence[ToolCall], id: str, notes: Mapping[str, Any]) -> AIMessage:
        """The message for the history, with our calls in place of the model's, one for one."""
        by_id = {raw.id: call for raw, call in zip(self.calls, calls, strict=True)}
        content = self.message.content
        if isinstance(content, list):
            content = [block for old in content if (block := _rewritten_block(old, by_id))]
        extras = {
            # Some providers keep a signature for each call, under the call's id.
            name: {by_id[k]["id"] if k in by_id else k: v for k, v in value.items()}
            if isinstance(value, dict)
            else value
            for name, value in self.message.additional_kwargs.items()
            if value is not None and name not in ("tool_calls", "function_call")
        }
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


def read_reply(message: AIMessage, streamed: Sequence[Mapping[str, Any]]) -> Reply:
    """`streamed` holds the pieces of calls, if any: LangChain would complete a call that was cut off."""
    metadata = message.response_metadata
    calls: Sequence[Mapping[str, Any]] = (
        _joined(streamed) or metadata.get(RAW_CALLS) or [*message.tool_calls, *message.invalid_tool_calls]
    )
    reasons = [metadata.get(key) for key in ("finish_reason", "stop_reason", "done_reason")]
    reasons.append((metadata.get("incomplete_details") or {}).get("reason"))
    return Reply(
        message,
        [RawCall(call.get("id"), well_formed(call.get("name") or ""), _as_text(call.get("args"))) for call in calls],
        cut_off=any(str(reason).lower() in _CUT_OFF for reason in reasons),
    )


def _joined(pieces: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """A piece goes on with the call at its index, unless it brings a name under another id."""
    calls: list[dict[str, Any]] = []
    at: dict[object, dict[str, Any]] = {}
    for piece in pieces:
        index, id, name = piece.get("index"), piece.get("id"), piece.get("name")
        call = at.get(index)
        if call is None or (name and call["name"] and (index is None or (id and id != call["id"]))):
            call = at[index] = {"id": id, "name": "", "args": []}
            calls.append(call)
        call["id"] = call["id"] or id
        if name and name != call["name"]:
            call["name"] += name
        call["args"].append(piece.get("args") or "")
    return [call | {"args": "".join(call["args"])} for call in calls]


def _as_text(arguments: Any) -> str:
    if isinstance(arguments, str):
        return well_formed(arguments)
    return "" if arguments is None else well_formed(json.dumps(arguments, ensure_ascii=False, default=str))


def _rewritten_block(block: Any, calls: Mapping[str | None, ToolCall]) -> Any:
    """Anthropic and OpenAI's Responses also keep each call as a block of the content."""
    if not isinstance(block, dict) or block.get("type") not in _CALL_BLOCKS:
        return block
    call = calls.get(block.get("call_id") or block.get("id"))
    if call is None:
        return None
    if block["type"] == "function_call":
        return block | {"call_id": call["id"], "name": call["name"], "arguments": json.dumps(call["args"])}
    if block["type"] == "tool_use":
        return {"type": "tool_use", "id": call["id"], "name": call["name"], "input": call["args"]}
    return {**call, "type": "tool_call"} | ({"extras": block["extras"]} if "extras" in block else {})
