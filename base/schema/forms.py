"""Flattens a JSON schema into the forms that a value may take, with references and `allOf` resolved."""

from collections.abc import Mapping
from functools import reduce
from itertools import islice, product
from typing import Any

from handrail.base.schema.references import target_of
from handrail.base.schema.walk import Schema as Schema

_MAX_DEPTH, _MAX_FORMS = 16, 4096
_COMBINING = ("$ref", "allOf", "anyOf", "oneOf", "then", "else", "dependentSchemas", "dependencies", "const")
_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array", dict: "object"}


def forms_of(schema: Any, root: Schema, within: tuple[int, ...] = ()) -> list[Schema]:
    """Return one flat schema for each branch of the unions in `schema`. An empty one allows anything."""
    if not isinstance(schema, Mapping) or id(schema) in within or len(within) > _MAX_DEPTH:
        return [{}]
    if schema.keys().isdisjoint(_COMBINING):
        return [schema]

    def flatten(*branches: Any) -> list[Schema]:
        return [form for branch in branches for form in forms_of(branch, root, (*within, id(schema)))]

    own = {key: value for key, value in schema.items() if key not in _COMBINING}
    if "const" in schema:
        own["enum"] = [schema["const"]]
    parts: list[list[Schema]] = [[own], *(flatten(part) for part in schema.get("allOf", ()))]
    if str(reference := schema.get("$ref", "")).startswith("#"):
        parts.append(flatten(target_of(reference, root)))
    parts += [flatten(*schema[key]) for key in ("anyOf", "oneOf") if schema.get(key)]
    # A conditional part declares names. Whether it applies is for the validator to say.
    dependent = {**schema.get("dependencies", {}), **schema.get("dependentSchemas", {})}
    conditional = flatten(schema.get("then"), schema.get("else"), *dependent.values())
    if names := [name for form in conditional for name in form.get("properties", ())]:
        parts.append([{"properties": dict.fromkeys(names, True)}])
    return [reduce(_merge, combination) for combination in islice(product(*parts), _MAX_FORMS)]


def is_typed(form: Schema) -> bool:
    return "type" in form or "enum" in form


def has_type(value: Any, form: Schema) -> bool:
    if not is_typed(form):
        return True
    kind, allowed = _TYPES.get(type(value), "null"), types_of(form)
    return kind in allowed or (kind == "integer" and "number" in allowed)


def types_of(form: Schema) -> list[str]:
    allowed = form.get("type") or [_TYPES.get(type(choice), "null") for choice in form.get("enum", ())]
    return [allowed] if isinstance(allowed, str) else allowed


def _merge(first: Schema, second: Schema) -> Schema:
    merged = {**first, **second}
    for key in first.keys() & second.keys():
        one, other = first[key], second[key]
        if key in ("properties", "patternProperties"):
            merged[key] = {**one, **other} | {
                name: {"allOf": [one[name], other[name]]} for name in one if name in other
            }
        elif key == "required":
            merged[key] = [*one, *other]
        elif key == "items" and isinstance(one, Mapping):
            merged[key] = {"allOf": [one, other]}
        elif key == "additionalProperties" and one is False:
            merged[key] = False
    return merged
