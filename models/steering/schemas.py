"""The JSON schemas of the steps and of the short questions between them."""

from collections.abc import Collection, Mapping, Sequence

from handrail.base.schema.grammar import for_grammar
from handrail.base.schema.walk import Schema

_MAX_CALLS = 16
_NOTE = {"type": "string", "maxLength": 400}
"""A model that starts to ramble is made to decide."""
_NULL = {"enum": [None]}
_CONDITION = {"anyOf": [_NULL, _NOTE]}


def step_schema(
    tools: Mapping[str, Schema],
    reads: Collection[str],
    *,
    has_results: bool,
    may_have_condition: bool = True,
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
        steps = [_object(only_if=_NULL, **notes, calls=_calls(tools))]
        steps += [_object(only_if=_NOTE, **notes, calls=_calls(look_ups))] * may_have_condition
        notes = {"only_if": _CONDITION if may_have_condition else _NULL} | notes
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


def condition_schema() -> Schema:
    return _object(only_if=_CONDITION)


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
