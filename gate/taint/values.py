"""The single values that the model chose in a call's arguments, however deep they lie."""

import re
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from typing import Any

from handrail.base.schema.references import target_of
from handrail.base.schema.walk import Schema
from handrail.gate.taint.occurrence import Text, Value

_EMPTY: tuple[Any, ...] = (None, "", [], {})
_DECIMAL = re.compile(r"-?[0-9]{1,50}(\.[0-9]{1,50})?")
_HOME_PAGE = re.compile(r"https?://[^/?#]+/")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_TIME = re.compile(r"(\d{4}-\d\d-\d\d)T(\d\d:\d\d)(:\d\d)")


def chosen_values(schema: Schema, name: str, value: Any) -> Iterator[Any]:
    """Yield the values in an argument, except defaults and the names of declared fields. Other keys count."""
    return _walk(schema, _child_schemas(schema, [schema], name), value)


def leaves(value: Any) -> Iterator[Any]:
    """Yield every key and scalar in JSON data."""
    stack = [value]
    while stack:
        value = stack.pop()
        if isinstance(value, dict):
            stack += [*value.values(), *value]
        elif isinstance(value, list):
            stack += value
        elif value is not None:
            yield value


def matcher_for(value: Any) -> Callable[[Text], bool]:
    """Return a function that tells whether a text contains the value."""
    spellings = _spellings(value)
    return lambda text: any(map(text.contains, spellings))


class _NumericString(str):
    """A number that its type, such as `Decimal`, has turned into text."""


def _spellings(value: Any) -> list[Value]:
    """The ways to write a value that validation turns into this one, as it does for a time, URL, UUID or path."""
    if isinstance(value, bool):
        return [value]
    if isinstance(value, int | float | _NumericString):
        return [Decimal(str(value))]
    if not isinstance(value, str):
        return []
    if time := _TIME.fullmatch(value):
        clocks = [time[2] + time[3], *([time[2]] if time[3] == ":00" else [])]
        return [f"{time[1]}{gap}{clock}" for gap in "T " for clock in clocks]
    if _HOME_PAGE.fullmatch(value):
        return [value, value[:-1]]
    if _UUID.fullmatch(value):
        return [value, value.upper()]
    return [value] if value.startswith(("/", ".")) or not value else [value, f"./{value}"]


def _walk(root: Schema, schemas: list[Schema], value: Any) -> Iterator[Any]:
    if any(_is_default(schema["default"], value) for schema in schemas if "default" in schema):
        return
    if len(schemas) == 1 and "const" in schemas[0]:
        return
    if isinstance(value, list) and value:
        for index, item in enumerate(value):
            yield from _walk(root, _child_schemas(root, schemas, index), item)
    elif isinstance(value, dict) and value:
        for key, item in value.items():
            if not any(key in schema.get("properties", ()) for schema in schemas):
                yield key
            yield from _walk(root, _child_schemas(root, schemas, key), item)
    elif isinstance(value, str) and _DECIMAL.fullmatch(value) and any(s.get("type") == "number" for s in schemas):
        yield _NumericString(value)
    else:
        yield value


def _is_default(default: Any, value: Any) -> bool:
    if default in _EMPTY and value in _EMPTY:  # models fill an optional argument with any kind of nothing
        return True
    return bool(default == value) and isinstance(default, bool) == isinstance(value, bool)


def _child_schemas(root: Schema, schemas: list[Schema], key: str | int) -> list[Schema]:
    """Return the schemas that may describe one field or item."""
    found: list[Any] = []
    for schema in schemas:
        if isinstance(key, int):
            found += schema.get("prefixItems", [])[key : key + 1] or [schema.get("items")]
        elif key in schema.get("properties", ()):
            field = schema["properties"][key]
            optional = isinstance(field, dict) and key not in schema.get("required", ())
            found.append({"default": None} | field if optional else field)
        else:
            found.append(schema.get("additionalProperties"))
    return _expanded(root, found)


def _expanded(root: Schema, stack: list[Any]) -> list[Schema]:
    schemas: dict[int, Schema] = {}
    while stack:
        schema = stack.pop()
        if isinstance(schema, Mapping) and id(schema) not in schemas:
            schemas[id(schema)] = schema
            stack += [branch for word in ("anyOf", "oneOf", "allOf") for branch in schema.get(word, ())]
            if reference := schema.get("$ref"):
                stack.append(target_of(reference, root))
    return list(schemas.values())
