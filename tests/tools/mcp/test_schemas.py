import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from handrail.tools.definition.arguments import InvalidArguments, JsonSchemaArguments
from handrail.tools.mcp.schemas import PassthroughArguments, sanitize_schema

TEXT = {"type": "string"}


@pytest.mark.parametrize(
    ("odd", "kept"),
    [
        ({"type": "string", "required": True, "title": "A"}, TEXT),
        ({"type": "string", "pattern": r"^\p{L}+$"}, TEXT),
        ({"type": "number", "minimum": 0, "exclusiveMinimum": True}, {"type": "number", "minimum": 0}),
        ({"type": "array"}, {"type": "array", "items": {}}),
        ({"type": "array", "items": [TEXT, TEXT]}, {"type": "array", "items": {}}),
        ({"type": "string", "nullable": True}, {"type": ["string", "null"], "nullable": True}),
        ({"$ref": "https://example.com/a.json"}, {}),
        ({"$ref": "#/$defs/Missing"}, {}),
        ("string", {}),
    ],
)
def test_what_is_invalid_is_left_out(odd, kept):
    assert sanitize_schema({"properties": {"title": odd}}) == {"type": "object", "properties": {"title": kept}}


def test_a_reference_or_union_at_the_top_becomes_plain_arguments():
    one = {"properties": {"kind": {"const": "a"}, "a": TEXT}, "required": ["a"]}
    union = sanitize_schema(
        {"oneOf": [{"$ref": "#/$defs/A"}, {"properties": {"kind": {"const": "b"}}}], "$defs": {"A": one}}
    )
    assert union["properties"] == {"kind": {"anyOf": [{"const": "a"}, {"const": "b"}]}, "a": TEXT}
    assert union.keys() == {"type", "properties", "$defs"}
    assert sanitize_schema({"$ref": "#/definitions/A", "definitions": {"A": one}})["required"] == ["a"]


KEYS = ["type", "properties", "items", "anyOf", "allOf", "oneOf", "$ref", "$defs", "required", "enum", "not", "a"]
LEAVES = st.sampled_from(
    [None, True, False, 1, "a", "object", "array", "#", "#/$defs/a", "#/properties/a", "#/anyOf/0"]
)
JSON = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner))


@pytest.mark.slow
@settings(max_examples=60)
@given(JSON, JSON)
def test_any_schema_is_refused_or_can_judge_arguments(schema, part):
    for candidate in (schema, {"properties": {"a": part}, "$defs": {"a": schema}}):
        try:
            fit = sanitize_schema(candidate)
        except ValueError:
            assert candidate["type"] != "object"
            continue
        try:
            assert PassthroughArguments(JsonSchemaArguments(fit, "tool")).validate({"a": 1}).passed == {"a": 1}
        except InvalidArguments as error:
            assert str(error)
