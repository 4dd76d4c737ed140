"""Links the schema of an answer, which the thread stores, to the Python type that validates it."""

import sys
from contextlib import suppress
from functools import lru_cache, reduce
from operator import or_
from typing import Annotated, Any, Literal, Union, get_args, get_origin
from uuid import uuid4

from pydantic import BaseModel, TypeAdapter

TOKEN_KEY, TYPE_KEY = "$comment", "x-python-type"
_MAX_TYPES = 1024
_adapters: dict[str, TypeAdapter[Any]] = {}
"""By token, the oldest first. Two classes may have one name and one schema, and still validate differently."""


def schema_of(kind: Any) -> dict[str, Any]:
    """Return the type's JSON schema, with what finds the type again: the answer may come in another process."""
    try:
        hash(kind)
    except TypeError:  # as with a list in `Annotated`
        adapter, schema = _adapted.__wrapped__(kind, "")
    else:
        adapter, schema = _adapted(kind, repr(kind))  # the repr tells `A | B` from `B | A`, which are equal
    _remember(schema[TOKEN_KEY], adapter)
    return schema


def is_known(schema: dict[str, Any]) -> bool:
    return str(schema.get(TOKEN_KEY)) in _adapters


def adapter_of(schema: dict[str, Any]) -> TypeAdapter[Any] | None:
    """Find the type that this process knows for the schema, or else a loaded pydantic class that has it."""
    if adapter := _adapters.get(str(schema.get(TOKEN_KEY))):
        return adapter
    title = schema.get("title") or str(schema.get("$ref")).rpartition("/")[2]
    found = [BaseModel]
    for model in found:
        found += model.__subclasses__()
    named = [model for model in found[1:] if (model.model_config.get("title") or model.__name__) == title]
    return next(filter(None, (_matching(model, schema) for model in reversed(named))), None)


def restore_type(schema: dict[str, Any] | None) -> None:
    """Look for the type of a schema from `Agent`'s own store among the loaded modules. Nothing is imported.

    The graph does not do this itself, since a server's client could then name any class.
    """
    if schema and schema.get(TYPE_KEY) and not is_known(schema):
        with suppress(KeyError, AttributeError, TypeError):
            if adapter := _matching(_rebuilt(schema[TYPE_KEY]), schema):
                _remember(schema[TOKEN_KEY], adapter)


@lru_cache(maxsize=256)
def _adapted(kind: Any, name: str) -> tuple[TypeAdapter[Any], dict[str, Any]]:
    adapter: TypeAdapter[Any] = TypeAdapter(kind)
    return adapter, adapter.json_schema() | {TOKEN_KEY: uuid4().hex, TYPE_KEY: _described(kind)}


def _remember(token: str, adapter: TypeAdapter[Any]) -> None:
    _adapters.pop(token, None)
    _adapters[token] = adapter
    for old in list(_adapters)[:-_MAX_TYPES]:
        _adapters.pop(old, None)


def _matching(kind: Any, schema: dict[str, Any]) -> TypeAdapter[Any] | None:
    try:
        adapter: TypeAdapter[Any] = TypeAdapter(kind)
        ours = {key: schema[key] for key in (TOKEN_KEY, TYPE_KEY) if key in schema}
        return adapter if TOKEN_KEY in ours and adapter.json_schema() | ours == schema else None
    except Exception:  # an unrelated class of the same name may have no schema
        return None


def _described(kind: Any) -> dict[str, Any] | None:
    """Describe a type as JSON. None stands for a part that has no name to be found by."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Union:
        return {"union": list(map(_described, arguments))}
    if origin is Literal:
        return {"literal": list(arguments)} if all(type(each) in (str, int, bool) for each in arguments) else None
    if origin:
        return None if origin is Annotated else {"origin": _described(origin), "of": list(map(_described, arguments))}
    if kind in (type(None), ...):
        return (
            {"module": "types", "name": "NoneType"} if kind is not ... else {"module": "builtins", "name": "Ellipsis"}
        )
    return {"module": kind.__module__, "name": kind.__qualname__} if isinstance(kind, type) else None


def _rebuilt(description: dict[str, Any]) -> Any:
    if "union" in description:
        return reduce(or_, map(_rebuilt, description["union"]))
    if "literal" in description:
        return Literal[tuple(description["literal"])]
    if "origin" in description:
        return _rebuilt(description["origin"])[tuple(map(_rebuilt, description["of"]))]
    return reduce(getattr, description["name"].split("."), sys.modules[description["module"]])
