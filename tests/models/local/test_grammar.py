import pytest
from llguidance import LLMatcher, LLTokenizer

from handrail.models.local import grammar
from handrail.models.steering.schemas import step_schema
from support.steering import replies

BYTES = LLTokenizer("byte")


def accepts(text, parameters, kinds=("answer",), reads=()):
    tools = dict.fromkeys(["f", *reads], parameters)
    form = grammar.of(step_schema(tools, reads, has_results=False, replies=kinds))
    assert not LLMatcher.validate_grammar(form)
    tokens = list(text.encode())
    return LLMatcher(BYTES, form, log_level=0).validate_tokens(tokens) == len(tokens)


def allows(schema, text):
    return accepts('{"thought": "So.", "calls": [{"name": "f", "arguments": ' + text + "}]}", schema)


def takes(value, **more):
    return {"type": "object", "properties": {"a": value}, "required": ["a"], **more}


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        (takes({"type": "integer", "minimum": 1}), "0", "1.5"),
        (takes({"type": "string"}), r'"ä\n\""', r'"\u00e4"'),
        (takes({"enum": ["süß", "sauer"]}), '"süß"', '"bitter"'),
        (takes({"type": "string", "pattern": r"^(?!x)\w+$"}), '"y"', "1"),
        (takes({"type": "string", "format": "made-up"}), '"x"', "1"),
        (takes({"anyOf": [{"type": "string"}, {"type": "null"}]}), "null", "1"),
        (takes({"oneOf": [{"type": "integer"}, {"type": "number"}]}), "1.5", '"x"'),
        (takes({"type": "array", "uniqueItems": True, "not": {"const": []}}), "[1, 2]", "{}"),
        (takes({"type": "object"}), '{"any": [1]}', "[]"),
        (takes({"$ref": "#/$defs/P"}, **{"$defs": {"P": takes({"type": "boolean"})}}), '{"a": true}', "{}"),
    ],
)
def test_arguments_are_held_to_the_types_of_a_schema(schema, valid, invalid):
    assert allows(schema, f'{{"a": {valid}}}')
    assert not allows(schema, f'{{"a": {invalid}}}')


@pytest.mark.parametrize("text", ['{\n  "a": 1}', '{"a": 1, "invented": 2}', "{}"])
def test_indentation_and_invented_or_missing_arguments_cannot_be_written(text):
    assert not allows(takes({"type": "integer"}), text)


def test_an_argument_may_be_named_like_a_keyword():
    assert allows({"properties": {"not": {"type": "integer"}, "title": {}}}, '{"not": 1, "title": "x"}')


def test_a_schema_that_the_engine_cannot_read_still_allows_a_call():
    assert allows(takes({"$ref": "#/nowhere"}), r'{"a": [-1.5, "ä\n", {"b": null}]}')


@pytest.mark.parametrize("text", ['{"a": 1}', '{"c": 3, "a": 1, "b": 2}', '{"a": 1, "c": 3}'])
def test_optional_arguments_come_in_any_order(text):
    assert allows({"properties": {name: {"type": "integer"} for name in "abc"}, "required": ["a"]}, text)


@pytest.mark.parametrize("text", ['{"a": 1, "b": 2, "b": 3}', '{"a": 1, "a": 1}', '{"b": 2}'])
def test_no_argument_comes_twice_and_a_required_one_comes_once(text):
    assert not allows({"properties": {name: {"type": "integer"} for name in "abc"}, "required": ["a"]}, text)


@pytest.mark.parametrize("text", ["{}", '{"p70": 1, "p0": 2}', '{"p1": 1, "other": {}}'])
def test_an_object_may_have_many_optional_properties_and_be_open(text):
    assert allows({"properties": {f"p{number}": {} for number in range(80)}, "additionalProperties": True}, text)


@pytest.mark.parametrize("required", [0, 1])
@pytest.mark.parametrize("count", [2, 3, 63, 64])
def test_a_comma_can_be_written_only_while_an_argument_is_left(count, required):
    names = [f"p{number}" for number in range(count)]
    schema = {"properties": {name: {"type": "integer"} for name in names}, "required": names[:required]}
    begun = '{"thought": "So.", "calls": [{"name": "f", "arguments": {' + "".join(
        f'"{name}": 1, ' for name in names[1:]
    )
    assert accepts(begun + '"p0": 1}', schema)
    assert not accepts(begun + '"p0": 1,', schema)


def test_an_optional_argument_may_be_null_and_a_required_one_may_not():
    schema = {"properties": {name: {"type": "integer"} for name in "ab"}, "required": ["a"]}
    assert allows(schema, '{"a": 1, "b": null}')
    assert not allows(schema, '{"a": null}')


@pytest.mark.parametrize("may_reply", [False, True])
def test_a_reply_can_be_ruled_out(may_reply):
    assert accepts(replies("Hi"), {}, kinds=["answer"] * may_reply) == may_reply


@pytest.mark.parametrize(
    ("only_if", "tool", "allowed"), [("null", "f", True), ('"rain"', "f", False), ('"rain"', "read", True)]
)
def test_a_request_with_a_condition_begins_with_a_look_up(only_if, tool, allowed):
    step = f'{{"only_if": {only_if}, "thought": "So.", "calls": [{{"name": "{tool}", "arguments": {{}}}}]}}'
    assert accepts(step, {}, reads=["read"]) == allowed
