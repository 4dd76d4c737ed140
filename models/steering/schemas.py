"""The JSON schema of a step, in a form that every engine can turn into a grammar."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from handrail.base.schema.references import inline_references
from handrail.base.schema.walk import Schema

_MAX_CALLS = 16
_NOTE = {"type": "string", "maxLength": 400}
"""A model that starts to ramble is made to decide."""
_NULL = {"enum": [None]}
_ANY = {"type": ["string", "number", "boolean", "null", "array", "object"]}


def step_schema(
    tools: Mapping[str, Schema],
    reads: Collection[str],
    *,
    has_results: bool,
    replies: Sequence[str],
    held: Sequence[str] = (),
) -> Schema:
    """The model's notes, its calls to `tools`, and, if it makes none, a reply with its kind and language.

    `replies` are the kinds that it may write. With a kind in `held`, the step ends before the reply has any text.

    A reply too has `calls`, so that the model first says whether it has any. After a result there are two notes,
    since with one a model states what it found and then ends its work. Neither is named `thought`, or a model copies
    its first one. Before any result it names the request's condition, and if there is one, it can call only `reads`.
    """
    notes: dict[str, Schema] = {"found": _NOTE, "next": _NOTE} if has_results else {"thought": _NOTE}
    look_ups = {name: schema for name, schema in tools.items() if name in reads}
    if not has_results and 0 < len(look_ups) < len(tools):
        steps = [
            _object(only_if=_NULL, **notes, calls=_calls(tools)),
            _object(only_if=_NOTE, **notes, calls=_calls(look_ups)),
        ]
        notes = {"only_if": {"anyOf": [_NULL, _NOTE]}} | notes
    else:
        steps = [_object(**notes, calls=_calls(tools))] if tools else []
    notes["calls"] = {"enum": [[]]}
    if replies:
        language = {"type": "string", "maxLength": 30}
        steps.append(_object(**notes, reply_kind={"enum": replies}, reply_in=language, reply={"type": "string"}))
    if held:
        steps.append(_object(**notes, reply_kind={"enum": held}))
    return {"anyOf": steps}


def calls_schema(tools: Mapping[str, Schema], note: str, value: int | None = None) -> Schema:
    """One note, free or with `value`, and then calls. If it could reply, a model that gave up would give up again."""
    return _object(**{note: {"enum": [value]} if value else _NOTE}, calls=_calls(tools))


def review_schema() -> Schema:
    words, count = {"type": "string", "maxLength": 80}, {"enum": [*range(1, _MAX_CALLS + 1)]}
    return _object(wanted=words, offered=words, fits={"type": "boolean"}, calls_needed=count)


def _calls(tools: Mapping[str, Schema]) -> Schema:
    calls = [_object(name={"enum": [name]}, arguments=_arguments(schema)) for name, schema in tools.items()]
    return {"type": "array", "items": {"anyOf": calls}, "minItems": 1, "maxItems": _MAX_CALLS}


def _arguments(schema: Schema) -> Schema:
    """Let each optional argument be null. A model that has begun one would otherwise have to invent its value."""
    grammar = for_grammar(schema)
    for name, part in grammar.get("properties", {}).items():
        if name not in grammar["required"]:
            grammar["properties"][name] = {"anyOf": [part, _NULL]}
    return grammar


def _object(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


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
