"""Turns any Python value into JSON data without losing its content, and walks such data."""

import base64
from collections.abc import Collection, Iterator
from dataclasses import fields, is_dataclass
from typing import Any

from pydantic_core import to_jsonable_python

from handrail.base.secrets import hide_known


def jsonable(value: Any) -> Any:
    """Return `value` as dicts, lists and scalars. Rows keep their column names, and bytes become text."""
    if type(value) in (str, int, float, bool, type(None)):
        return value
    if isinstance(value, bytes | bytearray | memoryview):
        return _decoded(bytes(value))
    if isinstance(value, dict):
        return {_key(key): jsonable(item) for key, item in value.items()}
    if hasattr(type(value), "_asdict"):  # a named tuple, or SQLAlchemy's row
        return jsonable(value._asdict())
    if isinstance(value, list | tuple | set | frozenset):
        return list(map(jsonable, value))
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: jsonable(getattr(value, field.name)) for field in fields(value)}
    return to_jsonable_python(value, fallback=_by_protocol)


def named_leaves(value: Any, key: str = "") -> Iterator[tuple[str, str | int]]:
    """Yield each string and integer of JSON data, with the nearest key above it."""
    if isinstance(value, dict | list):
        for name, part in value.items() if isinstance(value, dict) else ((key, each) for each in value):
            yield from named_leaves(part, name)
    elif type(value) in (str, int):
        yield key, value


def _key(key: Any) -> str:
    return key if type(key) is str else str(jsonable(key))


def _decoded(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        masked = hide_known(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")
        return f"data:application/octet-stream;base64,{base64.b64encode(masked).decode()}"


def _by_protocol(value: Any) -> Any:
    """Convert a type that pydantic does not know. Its `str` may be only an address, or leave rows out."""
    kind: Any = type(value)
    has_text = kind.__str__ is not object.__str__
    if hasattr(kind, "keys") and hasattr(kind, "__iter__") and not has_text:
        return jsonable(dict(value))
    if hasattr(kind, "tolist"):
        return jsonable(value.tolist())
    if isinstance(value, Collection) and not has_text:
        return jsonable(list(value))
    if kind.__repr__ is object.__repr__ and not has_text:
        names = [*getattr(value, "__dict__", ()), *getattr(kind, "__slots__", ())]
        if public := {name: getattr(value, name, None) for name in names if not name.startswith("_")}:
            # One level only: an object's attributes may lead to a client, or to the rest of a database.
            return to_jsonable_python(public, fallback=str, bytes_mode="base64")
    return str(value)
