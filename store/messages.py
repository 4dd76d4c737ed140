"""A message's stored form."""

import json
import marshal
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage, messages_from_dict
from pydantic_core import to_jsonable_python

from handrail.base.lru import Lru

CACHED_CHARACTERS = 16_000_000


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


class MessageCache:
    """Keeps the decoded messages of the latest threads.

    Decoding a long thread for each turn makes enough objects to set off a full garbage collection. A message is used
    again only if its row is the same, and no caller has changed the object since.
    """

    def __init__(self) -> None:
        self._threads: Lru[dict[int, tuple[BaseMessage, int | None]]] = Lru(CACHED_CHARACTERS)

    def decode(self, thread: str, bodies: Sequence[str]) -> list[BaseMessage]:
        before, now, messages = self._threads.get(thread) or {}, {}, []
        for body in bodies:
            entry = before.get(hash(body))
            if not entry or _fingerprint(entry[0]) != entry[1]:
                entry = (message := decode(body)), _fingerprint(message)
            now[hash(body)] = entry
            messages.append(entry[0])
        self._threads.put(thread, now, sum(map(len, bodies)))
        return messages


def _fingerprint(message: BaseMessage) -> int | None:
    try:
        return hash(marshal.dumps(vars(message), 2))  # later versions depend on which objects are shared
    except ValueError:  # it holds more than JSON data, which a decoded message does not
        return None
