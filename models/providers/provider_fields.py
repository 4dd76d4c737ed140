"""Fields that a Chat Completions server adds to a reply or to its calls, and expects to get back.

Gemini signs calls in `extra_content` and DeepSeek reasons in `reasoning_content`, but no name is known here: every
field outside OpenAI's own format is kept. LangChain would drop them.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import BaseMessage

from handrail.base.text import well_formed

MESSAGE_FIELDS = "provider_fields"
"""The key of `additional_kwargs` that holds the message's fields."""
CALL_FIELDS = "provider_call_fields"
"""The key of `additional_kwargs` that lists each call's fields, in the order of the calls."""
SOURCE = "provider_fields_source"
"""The key of `additional_kwargs` that names the model and host that the fields came from."""
THINKING = "thinking_blocks"
"""The name of the field that holds the text of the content's thinking blocks. It goes back as such a block."""

_STANDARD_IN_MESSAGE = {"role", "content", "name", "id", "index", "tool_calls", "function_call"}
_STANDARD_IN_MESSAGE |= {"refusal", "audio", "annotations", "parsed"}
_STANDARD_IN_CALL = {"id", "index", "type", "function"}
_STANDARD_IN_FUNCTION = {"name", "arguments", "parsed_arguments"}

Fields = dict[str, Any]


def of_message(message: Mapping[str, Any]) -> Fields:
    """Return the provider's own fields of a message, or of a streamed piece of one."""
    return _other_than(_STANDARD_IN_MESSAGE, message)


def of_call(call: Mapping[str, Any]) -> Fields:
    """Return the provider's own fields of a call, or of a streamed piece of one."""
    in_function = _other_than(_STANDARD_IN_FUNCTION, call.get("function") or {})
    return _other_than(_STANDARD_IN_CALL, call) | ({"function": in_function} if in_function else {})


def as_kwargs(message: Sequence[Fields], calls: Sequence[Sequence[Fields]]) -> dict[str, Any]:
    """Return the `additional_kwargs` for a reply, from the pieces of its message and of each of its calls."""
    of_the_message = {name: _joined(values, is_text=True) for name, values in _by_name(message).items()}
    of_the_calls = [_joined(pieces) or {} for pieces in calls]
    return ({MESSAGE_FIELDS: of_the_message} if of_the_message else {}) | (
        {CALL_FIELDS: of_the_calls} if any(of_the_calls) else {}
    )


def with_source(kwargs: dict[str, Any], source: str) -> dict[str, Any]:
    return kwargs | {SOURCE: source} if kwargs else kwargs


def restore(wire: dict[str, Any], message: BaseMessage, source: str) -> None:
    """Put the fields back into `wire`, the message in a request's format, unless they came from another source."""
    if message.additional_kwargs.get(SOURCE, source) != source:
        return
    calls, fields_of_calls = wire.get("tool_calls", ()), message.additional_kwargs.get(CALL_FIELDS, ())
    for call, fields in zip(calls, fields_of_calls, strict=False):
        call.update(fields | call | {"function": fields.get("function", {}) | call["function"]})
    wire.update(message.additional_kwargs.get(MESSAGE_FIELDS, {}) | wire)
    if thinking := wire.pop(THINKING, None):
        text = [{"type": "text", "text": str(message.text)}] if message.text else []
        wire["content"] = [{"type": "thinking", "thinking": [{"type": "text", "text": thinking}]}, *text]


def with_default[M: BaseMessage](message: M, name: str, value: Any) -> M:
    """Return a reply that has this field, for a server that demands it of every reply."""
    fields = message.additional_kwargs.get(MESSAGE_FIELDS, {})
    if message.type != "ai" or name in fields:
        return message
    extras = message.additional_kwargs | {MESSAGE_FIELDS: fields | {name: value}}
    return message.model_copy(update={"additional_kwargs": extras})


def names_in(messages: Sequence[BaseMessage]) -> set[str]:
    """Return the names of all the provider's fields that these messages hold."""
    names: set[str] = set()
    for extras in (message.additional_kwargs for message in messages):
        names.update(extras.get(MESSAGE_FIELDS, ()))
        for fields in extras.get(CALL_FIELDS, ()):
            names.update(fields.keys() - {"function"}, fields.get("function", ()))
    return names | {"thinking"} if THINKING in names else names


def _other_than(standard: set[str], data: Mapping[str, Any]) -> Fields:
    """An empty string is kept, since a server may insist on a field that it left empty."""
    return {name: value for name, value in data.items() if name not in standard and value not in (None, [], {})}


def _by_name(pieces: Sequence[Fields]) -> dict[str, list[Any]]:
    values: dict[str, list[Any]] = {}
    for piece in pieces:
        for name, value in piece.items():
            values.setdefault(name, []).append(value)
    return values


def _joined(pieces: Sequence[Any], *, is_text: bool = False) -> Any:
    """Join the streamed pieces of one value.

    Unless it `is_text`, a string that is the same in every piece is a label, such as a type, and is taken once.
    """
    pieces = [piece for piece in pieces if piece is not None]
    kinds = set(map(type, pieces))
    if kinds == {str}:
        parts = [piece for piece in pieces if piece]
        return well_formed("".join(parts if is_text or len(set(parts)) > 1 else parts[:1]))
    if kinds == {dict}:
        return {name: _joined(values) for name, values in _by_name(pieces).items()}
    if kinds == {list}:
        return [_joined(item) for item in _items(pieces)]
    return pieces[-1] if pieces else None


def _items(lists: Sequence[list[Any]]) -> list[list[Any]]:
    """Return the pieces of each item of a streamed list. A piece's first item may continue the one before it."""
    items: list[list[Any]] = []
    for piece in lists:
        for position, item in enumerate(piece):
            if position == 0 and items and _continues(items[-1][0], item):
                items[-1].append(item)
            else:
                items.append([item])
    return items


def _continues(first: Any, piece: Any) -> bool:
    if not (isinstance(first, dict) and isinstance(piece, dict) and "index" in piece):
        return False
    return all(first.get(key) == piece[key] for key in ("index", "type", "id") if piece.get(key) is not None)
