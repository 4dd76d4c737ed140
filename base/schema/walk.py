"""Walks a JSON schema, telling its subschemas from names and data that only look like keywords."""

from collections.abc import Callable, Mapping
from typing import Any

Schema = Mapping[str, Any]

_DATA = ("default", "const", "enum", "examples")
_BY_NAME = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")


def map_subschemas(schema: Schema, change: Callable[[Schema], Any]) -> dict[str, Any]:
    """Return a copy of `schema` with `change` applied to each direct subschema. Boolean schemas stay as they are."""

    def visit(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(visit, value))
        return change(value) if isinstance(value, Mapping) else value

    mapped = dict(schema)
    for key, value in schema.items():
        if key in _BY_NAME and isinstance(value, Mapping):
            mapped[key] = {name: visit(part) for name, part in value.items()}
        elif key not in _DATA:
            mapped[key] = visit(value)
    return mapped
