"""A message's origin, and its stored form."""

import json
from typing import Any, Literal
from uuid import uuid4

from langchain_core.messages import BaseMessage, messages_from_dict
from pydantic_core import to_jsonable_python

Origin = Literal["user", "piped", "model", "tool", "handrail"]
_KEY = "handrail"
_BY_TYPE: dict[str, Origin] = {"ai": "model", "tool": "tool"}


def stamp(origin: Origin, **notes: Any) -> dict[str, Any]:
    """The `response_metadata` that carries our notes. No provider is sent that field."""
    return {_KEY: {"origin": origin, **notes}}


def hidden_id() -> str:
    """An id for a message that is meant for the model alone. Agent Chat UI does not show one with this prefix."""
    return f"do-not-render-{uuid4().hex}"


def notes_on(message: BaseMessage) -> dict[str, Any]:
    notes: dict[str, Any] = message.response_metadata.get(_KEY, {})
    return notes


def origin_of(message: BaseMessage) -> Origin:
    origin: Origin = notes_on(message).get("origin") or _BY_TYPE.get(message.type, "user")
    return origin


def as_data(message: BaseMessage) -> dict[str, Any]:
    """The message as JSON-ready data, without its empty fields."""
    data = {name: value for name, value in vars(message).items() if value or name == "content"}
    result: dict[str, Any] = to_jsonable_python(data, fallback=repr, bytes_mode="base64")
    return result


def encode(message: BaseMessage) -> str:
    return json.dumps(as_data(message), ensure_ascii=False, separators=(",", ":"))


def decode(body: str) -> BaseMessage:
    data = json.loads(body)
    return messages_from_dict([{"type": data["type"], "data": data}])[0]
