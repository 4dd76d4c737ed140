"""A tool's schema in the two forms that Ollama can take: for the prompt, and for a grammar."""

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
_ANY = {"type": ["string", "number", "boolean", "null", "array", "object"]}


def for_prompt(definition: Mapping[str, Any], *, nested: bool) -> dict[str, Any]:
    """Copy the keywords that the server drops into descriptions. `nested`: the template shows inner schemas."""
    function = definition["function"]
    parameters = inline_references(function.get("parameters") or {})
    properties = {name: _property(part, nested) for name, part in parameters.get("properties", {}).items()}
    dropped = _dropped(parameters, _KEPT_IN_PARAMETERS if nested else _KEPT_IN_PARAMETERS - {"$defs"})
    shown = {"parameters": parameters | {"type": "object", "properties": properties}}
    return {**definition, "function": _with_note(function, dropped) | shown}


def for_grammar(schema: Schema) -> dict[str, Any]:
    """Keep only types and structure, so that nothing valid is ruled out. A `pattern` can crash the server's runner."""
    inlined = inline_references(schema)
    is_union = inlined.keys() & {"anyOf", "oneOf"} and inlined.keys().isdisjoint(("type", "properties"))
    return _grammar(inlined if is_union else inlined | {"type": "object"})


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


def _grammar(schema: Any) -> dict[str, Any]:
    """The server refuses a schema without a type, and ignores all else in one that has alternatives."""
    if not isinstance(schema, dict):
        return _ANY
    if "const" in schema or schema.get("enum"):
        return {"enum": schema.get("enum") or [schema["const"]]}
    if "type" not in schema:
        alternatives = schema.get("anyOf") or schema.get("oneOf")
        return {"anyOf": list(map(_grammar, alternatives))} if alternatives else _ANY
    kept = {"type": schema["type"]}
    if not isinstance(schema.get("items", []), list) and "prefixItems" not in schema:
        kept["items"] = _grammar(schema["items"])
    if "properties" in schema:
        # An object is closed unless it says otherwise, or the model invents arguments.
        is_combined = not schema.keys().isdisjoint(("anyOf", "oneOf", "allOf"))
        others = "patternProperties" in schema or schema.get("additionalProperties", is_combined)
        kept["properties"] = {name: _grammar(part) for name, part in schema["properties"].items()}
        kept["required"] = schema.get("required", [])
        kept["additionalProperties"] = _grammar(others) if isinstance(others, dict) else others
    return kept
