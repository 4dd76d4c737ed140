"""Writes a tool as a one-line signature, which takes about half the tokens of its JSON schema."""

from collections.abc import Mapping
from typing import Any

from handrail.base.schema.references import inline_references
from handrail.base.text import to_json

_IN_SIGNATURE = {"type", "enum", "anyOf", "items", "properties", "required", "description", "default"}
_NOISE = {"title", "$schema", "additionalProperties"}


def signature(function: Mapping[str, Any]) -> str:
    """Such as `rent(days: integer, note?: string /* For the clerk. */) - Rent a bike.`"""
    schema = inline_references(function.get("parameters") or {})
    line = f"{function['name']}({_fields(schema)}){_other_keywords(schema)} - {function.get('description') or ''}"
    return " ".join(line.split())


def _fields(schema: Mapping[str, Any]) -> str:
    required = schema.get("required", ())
    properties = schema.get("properties", {}).items()
    return ", ".join(f"{name}{'' if name in required else '?'}: {_type(part)}" for name, part in properties)


def _type(schema: Any) -> str:
    if not isinstance(schema, Mapping):
        return "any"
    if "enum" in schema:
        text = "|".join(map(to_json, schema["enum"]))
    elif "properties" in schema:
        text = f"{{{_fields(schema)}}}"
    elif "anyOf" in schema:
        text = "|".join(map(_type, schema["anyOf"]))
    elif "items" in schema:
        text = f"[{_type(schema['items'])}]"
    else:
        kind = schema.get("type", "any")
        text = kind if isinstance(kind, str) else "|".join(kind)
    default = "" if schema.get("default") in (None, "") else f" = {to_json(schema['default'])}"
    description = f" /* {schema['description']} */" if schema.get("description") else ""
    return text + _other_keywords(schema) + default + description


def _other_keywords(schema: Mapping[str, Any]) -> str:
    others = {key: value for key, value in schema.items() if key not in _IN_SIGNATURE | _NOISE}
    return f" {to_json(others)}" if others else ""
