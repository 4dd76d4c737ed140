"""A tool's schema in the two forms that Ollama can take: for the prompt, and for a grammar."""

from collections.abc import Mapping
from typing import Any

from handrail.base.schema.references import target_of
from handrail.base.text import to_json
from handrail.models.steering.engine import Schema
from handrail.models.steering.schemas import enforceable
from handrail.prompts import render

# The fields of the server's own types. It drops every other keyword.
_OF_PARAMETERS = {"type", "properties", "required", "$defs"}
_OF_PROPERTY = {"type", "description", "enum", "anyOf", "items", "properties", "required"}
_NESTED = {"anyOf", "items", "properties", "required"}
_UNTOLD = (("additionalProperties", False), ("default", None))
_DATA = ("default", "const", "enum", "examples")
_NAMED = ("properties", "patternProperties", "$defs", "definitions")
_ANY = {"type": ["string", "number", "boolean", "null", "array", "object"]}
_MOST_INLINED = 200


def for_prompt(definition: Mapping[str, Any], *, nested: bool) -> dict[str, Any]:
    """Whatever would be dropped also stands in a description. `nested` says that the template shows inner schemas."""
    function = definition["function"]
    parameters = _inlined(function.get("parameters") or {})
    properties = {name: _told(part, nested) for name, part in parameters.get("properties", {}).items()}
    lost = _lost(parameters, _OF_PARAMETERS if nested else _OF_PARAMETERS - {"$defs"})
    shown = {"parameters": parameters | {"type": "object", "properties": properties}}
    return {**definition, "function": _described(function, lost) | shown}


def for_grammar(schema: Schema) -> dict[str, Any]:
    """Types and structure alone, so that nothing valid is ruled out. A `pattern` can even crash the server's runner."""
    kept = enforceable(_inlined(schema))
    is_union = "anyOf" in kept and kept.keys().isdisjoint(("type", "properties"))
    return _typed(kept if is_union else kept | {"type": "object"})


def _told(schema: Any, nested: bool) -> dict[str, Any]:
    if not isinstance(schema, dict):  # the server refuses `true`
        return {}
    told = _described(schema, _lost(schema, _OF_PROPERTY if nested else _OF_PROPERTY - _NESTED))
    if "properties" in schema:
        told["properties"] = {name: _told(part, True) for name, part in schema["properties"].items()}
    if "anyOf" in schema:
        told["anyOf"] = [_told(part, True) for part in schema["anyOf"]]
    return told


def _lost(schema: Schema, kept: set[str]) -> dict[str, Any]:
    return {k: v for k, v in schema.items() if k not in {*kept, "title", "$schema"} and (k, v) not in _UNTOLD}


def _described(described: Mapping[str, Any], keywords: Schema) -> dict[str, Any]:
    if not keywords:
        return dict(described)
    note = render("ollama/keywords", keywords=to_json(keywords))
    return {**described, "description": f"{described.get('description') or ''} {note}".lstrip()}


def _inlined(root: Schema) -> dict[str, Any]:
    """With each reference replaced by its target, but for those that lead back to themselves."""
    budget, left = _MOST_INLINED, False

    def visit(node: Any, inside: tuple[str, ...]) -> Any:
        nonlocal budget, left
        if not isinstance(node, Mapping):
            return [visit(item, inside) for item in node] if isinstance(node, list) else node
        if isinstance(ref := node.get("$ref"), str):
            target = target_of(ref, root) if ref.startswith("#/") else None
            if ref not in inside and budget and isinstance(target, Mapping):
                budget -= 1
                return visit({**target, **{k: v for k, v in node.items() if k != "$ref"}}, (*inside, ref))
            left = True
        return {
            key: {name: visit(part, inside) for name, part in value.items()}
            if key in _NAMED and isinstance(value, Mapping)
            else value
            if key in _DATA
            else visit(value, inside)
            for key, value in node.items()
        }

    parts = {key: root[key] for key in ("$defs", "definitions") if key in root}
    inlined: dict[str, Any] = visit({key: value for key, value in root.items() if key not in parts}, ("#",))
    return inlined | parts if left else inlined


def _typed(schema: Any) -> dict[str, Any]:
    """The server refuses a schema without a type, and reads one that has alternatives as these alone."""
    if not isinstance(schema, dict):
        return _ANY
    if "const" in schema or schema.get("enum"):
        return {"enum": schema.get("enum") or [schema["const"]]}
    if "type" not in schema:
        return {"anyOf": [_typed(part) for part in schema["anyOf"]]} if schema.get("anyOf") else _ANY
    typed = {"type": schema["type"]}
    if "items" in schema and "prefixItems" not in schema:
        typed["items"] = _typed(schema["items"])
    if "properties" in schema:
        others = schema.get("additionalProperties", True)
        typed["properties"] = {name: _typed(part) for name, part in schema["properties"].items()}
        typed["required"] = schema.get("required", [])
        typed["additionalProperties"] = _typed(others) if isinstance(others, dict) else others
    return typed
