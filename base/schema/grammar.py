"""Reduces a JSON schema to what every engine can turn into a grammar."""

from typing import Any

from handrail.base.schema.references import inline_references
from handrail.base.schema.walk import Schema

_ANY = {"type": ["string", "number", "boolean", "null", "array", "object"]}


def for_grammar(schema: Schema) -> dict[str, Any]:
    """Keep only types and structure. The graph validates each call against the whole schema.

    A grammar with bounds would silently turn a 35 that is too high into a 3, and a `pattern` can crash Ollama's runner.
    """
    inlined = inline_references(schema)
    is_union = inlined.keys() & {"anyOf", "oneOf"} and inlined.keys().isdisjoint(("type", "properties"))
    return _grammar(inlined if is_union else inlined | {"type": "object"})


def _grammar(schema: Any) -> dict[str, Any]:
    """Ollama refuses a schema without a type, and ignores all else in one that has alternatives."""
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
