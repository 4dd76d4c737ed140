import pytest
from llguidance import LLMatcher, LLTokenizer

from handrail.models.local import grammar
from handrail.models.steering.engine import Held

BYTES = LLTokenizer("byte")


def allows(schema, text):
    forms = (grammar.of(Held(schema, grip)) for grip in ("limits", "types", "object"))
    usable = next(form for form in forms if not LLMatcher.validate_grammar(form))
    tokens = list(f" {text}}}]".encode())
    return LLMatcher(BYTES, usable, log_level=0).validate_tokens(tokens) == len(tokens)


def takes(value, **more):
    return {"type": "object", "properties": {"a": value}, "required": ["a"], **more}


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        (takes({"type": "integer", "minimum": 1}), "3", "0"),
        (takes({"enum": ["süß", "sauer"]}), '"süß"', '"bitter"'),
        (takes({"type": "string", "pattern": r"^A-\d+$"}), '"A-1"', '"B-1"'),
        (takes({"type": "string", "pattern": r"^(?!x)\w+$"}), '"y"', "1"),
        (takes({"type": "string", "format": "date"}), '"2026-01-31"', '"tomorrow"'),
        (takes({"type": "string", "format": "made-up"}), '"x"', "1"),
        (takes({"anyOf": [{"type": "string"}, {"type": "null"}]}), "null", "1"),
        (takes({"oneOf": [{"type": "integer"}, {"type": "number"}]}), "1.5", '"x"'),
        (takes({"type": "array", "uniqueItems": True, "not": {"const": []}}), "[1, 2]", "{}"),
        (takes({"type": "object"}), '{"any": [1]}', "[]"),
        (takes({"$ref": "#/$defs/P"}, **{"$defs": {"P": takes({"type": "boolean"})}}), '{"a": true}', "{}"),
    ],
)
def test_arguments_are_held_to_what_the_engine_understands_of_a_schema(schema, valid, invalid):
    assert allows(schema, f'{{"a": {valid}}}')
    assert not allows(schema, f'{{"a": {invalid}}}')


@pytest.mark.parametrize("text", ['{\n  "a": 1}', '{"a": 1, "invented": 2}', "{}"])
def test_indentation_and_invented_or_missing_arguments_cannot_be_written(text):
    assert not allows(takes({"type": "integer"}), text)


def test_an_argument_may_be_named_like_a_keyword():
    assert allows({"properties": {"not": {"type": "integer"}, "title": {}}}, '{"not": 1, "title": "x"}')


def test_a_schema_that_the_engine_cannot_read_still_allows_a_call():
    assert allows(takes({"$ref": "#/nowhere"}), r'{"a": [-1.5, "ä\n", {}], "b": null}')
