"""Grammars, in llguidance's dialect of Lark, that hold the model to a choice or to a tool's schema."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

Schema = Mapping[str, Any]

# The spacing that the model was trained with, and no other, so that no token goes on indentation.
_SPACING = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}

# A grammar that came to an end would end the request, which the worker has to avoid.
_ENDLESS = r"/(.|\n)*/"
ANYTHING = f"start: {_ENDLESS}"
FROM_LETTER = rf"start: /[^\x00-\x7f]/ {_ENDLESS}"

_KEPT = {"type", "enum", "const", "required", "$ref", "minItems", "maxItems"}
_LIMITS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "pattern"}
_FORMATS = ("date", "time", "duration")
_ONE = {"items", "additionalProperties"}
_MANY = {"anyOf", "oneOf", "allOf", "prefixItems"}
_NAMED = {"properties", "$defs", "definitions"}


def one_of(texts: Iterable[str]) -> str:
    return f"start: ({' | '.join(json.dumps(text, ensure_ascii=False) for text in texts)}) {_ENDLESS}"


def arguments(schema: Schema) -> list[str]:
    """Grammars for a call from its arguments on. The strictest comes first; the last takes any object."""
    schemas: list[dict[str, Any]] = [_enforceable(schema, exact=True), _enforceable(schema, exact=False), {}]
    roots = [schema | {"type": "object", "x-guidance": _SPACING} for schema in schemas]
    start = f'start: " " arguments ("}}," | "}}]") {_ENDLESS}'
    return [f"{start}\narguments: %json {json.dumps(root)}" for root in roots]


def _enforceable(schema: Any, exact: bool) -> Any:
    """The schema without the keywords that the engine lacks. The graph validates against all of them."""
    if not isinstance(schema, Mapping):
        return schema
    kept: dict[str, Any] = {}
    for key, value in schema.items():
        if key in _KEPT or (exact and (key in _LIMITS or (key == "format" and value in _FORMATS))):
            kept[key] = value
        elif key in _ONE and not isinstance(value, list):
            kept[key] = _enforceable(value, exact)
        elif key in _MANY:
            kept["anyOf" if key == "oneOf" else key] = [_enforceable(part, exact) for part in value]
        elif key in _NAMED:
            kept[key] = {name: _enforceable(part, exact) for name, part in value.items()}
    if "patternProperties" in schema:
        kept.pop("additionalProperties", None)
    elif "properties" in kept and not schema.keys() & _MANY:
        kept.setdefault("additionalProperties", False)  # or the model invents arguments
    return kept
