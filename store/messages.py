"""A message's stored form."""

import json
from typing import Any

from langchain_core.messages import BaseMessage, messages_from_dict
from pydantic_core import to_jsonable_python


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
