"""Writes each message and each set of tools as JSON once, however many requests hold it."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from pydantic_core import to_json


class Encoded(dict[str, Any]):
    """A message in a request's format, with its JSON. It must not be changed."""

    __slots__ = ("json",)

    def __init__(self, *data: Any) -> None:
        super().__init__(*data)
        self.json = to_json(self)


class EncodedTools(list[dict[str, Any]]):
    """The tools of a binding, with their JSON. They must not be changed."""

    @cached_property
    def json(self) -> bytes:
        return to_json(self)


def in_extra_body(payload: dict[str, Any], history: str, *others: str) -> dict[str, Any]:
    """Move these parameters to `extra_body`. The SDK sends that as it is, but walks through every named parameter."""
    moved = {name: payload[name] for name in (history, *others) if name in payload}
    rest = {name: value for name, value in payload.items() if name not in moved}
    return rest | {history: [], "extra_body": (payload.get("extra_body") or {}) | moved}


def body_of(request: Mapping[str, Any]) -> bytes:
    """Return the request as JSON. The parts are joined only once, since a long history takes megabytes."""
    parts = []
    for name, value in request.items():
        parts += [b",", to_json(name), b":"]
        if isinstance(value, EncodedTools):
            parts.append(value.json)
        elif isinstance(value, list) and set(map(type, value)) == {Encoded}:
            items = [b","] * (2 * len(value) - 1)
            items[::2] = [item.json for item in value]
            parts += [b"[", *items, b"]"]
        else:
            parts.append(to_json(value))
    return b"".join([b"{", *parts[1:], b"}"])
