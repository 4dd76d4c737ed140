"""A schema cut down to what a grammar can hold. The graph validates each call against the whole all the same."""

from collections.abc import Mapping
from typing import Any

_KEPT = {"type", "enum", "const", "required", "$ref", "minItems", "maxItems"}
_FORMATS = ("date", "time", "duration")
_ONE = {"items", "additionalProperties"}
_MANY = {"anyOf", "oneOf", "allOf", "prefixItems"}
_NAMED = {"properties", "$defs", "definitions"}
BOUNDS = frozenset({"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "format"})


def enforceable(schema: Any, limits: frozenset[str] = frozenset()) -> Any:
    """Its types and structure, and of its other keywords those in `limits`."""
    if not isinstance(schema, Mapping):
        return schema
    kept: dict[str, Any] = {}
    for key, value in schema.items():
        if key in _KEPT or (key in limits and (key != "format" or value in _FORMATS)):
            kept[key] = value
        elif key in _ONE and not isinstance(value, list):
            kept[key] = enforceable(value, limits)
        elif key in _MANY:
            kept["anyOf" if key == "oneOf" else key] = [enforceable(part, limits) for part in value]
        elif key in _NAMED:
            kept[key] = {name: enforceable(part, limits) for name, part in value.items()}
    if "patternProperties" in schema:
        kept.pop("additionalProperties", None)
    elif "properties" in kept and not schema.keys() & _MANY:
        kept.setdefault("additionalProperties", False)  # or the model invents arguments
    return kept
