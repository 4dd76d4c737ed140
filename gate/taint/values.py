"""The single values that the model chose in a call's arguments, however deep they lie."""

import re
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from typing import Any

from handrail.base.schema.references import target_of
from handrail.gate.taint.occurrence import Text, Value

Schema = Mapping[str, Any]
_EMPTY: tuple[Any, ...] = (None, "", [], {})
_DECIMAL = re.compile(r"-?[0-9]{1,50}(\.[0-9]{1,50})?")
_HOME_PAGE = re.compile(r"https?://[^/?#]+/")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_TIME = re.compile(r"(\d{4}-\d\d-\d\d)T(\d\d:\d\d)(:\d\d)")


def chosen(schema: Schema, name: str, value: Any) -> Iterator[Any]:
    """What an argument holds, without defaults and the names of declared fields. Other keys count as values."""
    return _walk(schema, _below(schema, [schema], name), value)


def leaves(value: Any) -> Iterator[Any]:
    """Every key and plain value in some JSON."""
    waiting = [value]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            waiting += [*value.values(), *value]
        elif isinstance(value, list):
            waiting += value
        elif value is not None:
            yield value


def sought(value: Any) -> Callable[[Text], bool]:
    """Tells whether the value stands in a text."""
    spellings = _spellings(value)
    return lambda text: any(map(text.holds, spellings))


class _Exact(str):
    """A number that its type, such as `Decimal`, has turned into text."""


def _spellings(value: Any) -> list[Value]:
    """The ways to write a value that validation turns into this one, as it does for a time, URL, UUID or path."""
    if isinstance(value, bool):
        return [value]
    if isinstance(value, int | float | _Exact):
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
            yield from _walk(root, _below(root, schemas, index), item)
    elif isinstance(value, dict) and value:
        for key, item in value.items():
            if not any(key in schema.get("properties", ()) for schema in schemas):
                yield key
            yield from _walk(root, _below(root, schemas, key), item)
    elif isinstance(value, str) and _DECIMAL.fullmatch(value) and any(s.get("type") == "number" for s in schemas):
        yield _Exact(value)
    else:
        yield value


def _is_default(default: Any, value: Any) -> bool:
    if default in _EMPTY and value in _EMPTY:  # models fill an optional argument with any kind of nothing
        return True
    return bool(default == value) and isinstance(default, bool) == isinstance(value, bool)


def _below(root: Schema, schemas: list[Schema], key: str | int) -> list[Schema]:
    """The schemas that may describe one field or item."""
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


def _expanded(root: Schema, waiting: list[Any]) -> list[Schema]:
    schemas: dict[int, Schema] = {}
    while waiting:
        schema = waiting.pop()
        if isinstance(schema, Mapping) and id(schema) not in schemas:
            schemas[id(schema)] = schema
            waiting += [branch for word in ("anyOf", "oneOf", "allOf") for branch in schema.get(word, ())]
            if reference := schema.get("$ref"):
                waiting.append(target_of(reference, root))
    return list(schemas.values())
