"""A tool's schema in a form of which Ollama shows the model everything."""

from collections.abc import Mapping
from typing import Any

from handrail.base.schema.references import inline_references
from handrail.base.schema.walk import Schema
from handrail.base.text import to_json
from handrail.prompts import render

# The fields of the server's own types. It drops every other keyword.
_KEPT_IN_PARAMETERS = {"type", "properties", "required", "$defs"}
_KEPT_IN_PROPERTY = {"type", "description", "enum", "anyOf", "items", "properties", "required"}
_NESTED = {"anyOf", "items", "properties", "required"}
_IMPLIED = (("additionalProperties", False), ("default", None))


def for_prompt(definition: Mapping[str, Any], *, nested: bool) -> dict[str, Any]:
    """Copy the keywords that the server drops into descriptions. `nested`: the template shows inner schemas."""
    function = definition["function"]
    parameters = inline_references(function.get("parameters") or {})
    properties = {name: _property(part, nested) for name, part in parameters.get("properties", {}).items()}
    dropped = _dropped(parameters, _KEPT_IN_PARAMETERS if nested else _KEPT_IN_PARAMETERS - {"$defs"})
    shown = {"parameters": parameters | {"type": "object", "properties": properties}}
    return {**definition, "function": _with_note(function, dropped) | shown}


def _property(schema: Any, nested: bool) -> dict[str, Any]:
    if not isinstance(schema, dict):  # the server refuses `true`
        return {}
    result = _with_note(schema, _dropped(schema, _KEPT_IN_PROPERTY if nested else _KEPT_IN_PROPERTY - _NESTED))
    if "properties" in schema:
        result["properties"] = {name: _property(part, True) for name, part in schema["properties"].items()}
    if "anyOf" in schema:
        result["anyOf"] = [_property(part, True) for part in schema["anyOf"]]
    return result


def _dropped(schema: Schema, kept: set[str]) -> dict[str, Any]:
    return {k: v for k, v in schema.items() if k not in {*kept, "title", "$schema"} and (k, v) not in _IMPLIED}


def _with_note(described: Mapping[str, Any], keywords: Schema) -> dict[str, Any]:
    if not keywords:
        return dict(described)
    note = render("ollama/keywords", keywords=to_json(keywords))
    return {**described, "description": f"{described.get('description') or ''} {note}".lstrip()}
