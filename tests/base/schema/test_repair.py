import json
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage
from pydantic import BaseModel, Field

from handrail import tool
from handrail.base.schema.repair import DROPPED, Repair, parse_arguments
from handrail.gate.validation import check_arguments
from handrail.graph.request.output import OutputTool
from handrail.models.reply import as_written

TEXT = st.text(max_size=8)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)


class When(BaseModel):
    hour: int


@tool
def book(room: str, when: When, seats: list[int] | None = None, unit: Literal["c", "f"] = "c", quiet: bool = False):
    """Books."""


def repaired(**arguments):
    repair = Repair(book.arguments.schema)
    return repair.fit(arguments, book.arguments.schema, []), repair


@given(st.dictionaries(TEXT, VALUES, max_size=3))
def test_no_prefix_of_a_call_is_completed(arguments):
    text = json.dumps(arguments)
    assert parse_arguments(text) == arguments
    for end in range(1, len(text)):
        with pytest.raises(ValueError):
            parse_arguments(text[:end])


@pytest.mark.parametrize(
    "text",
    [
        '{"a": NaN}',
        '{"a": 1e999}',
        '{"a": 1, "a": 2}',
        '{"a": "\\ud800"}',
        "1",
        '{"a":' * 70 + "1" + "}" * 70,
        "[" * 10**6,
    ],
    ids=range(7),
)
def test_what_is_not_one_sound_object_is_refused(text):
    with pytest.raises(ValueError):
        parse_arguments(text)


def test_values_are_converted_only_where_the_schema_leaves_no_doubt():
    fitted, repair = repaired(room="007", when='{"hour": "9"}', seats=["1", "01"], unit="F", quiet="True")
    assert fitted == {"room": "007", "when": {"hour": 9}, "seats": [1, "01"], "unit": "f", "quiet": True}
    assert "converted when.hour" in repair.changes


def test_null_for_an_optional_argument_means_its_default_unless_null_is_allowed():
    assert repaired(seats=None, unit=None, room=None)[0] == {"seats": None, "room": None}


def test_null_as_text_is_null_where_that_is_allowed():
    assert repaired(seats="null", room="null")[0] == {"seats": None, "room": "null"}


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = 9


class Dog(BaseModel):
    kind: Literal["dog"]
    tricks: list[When] = []


class Span(When):
    hours: int = Field(gt=0)


@tool
def keep(
    pet: Cat | Dog | None = None,
    pair: tuple[str, When] | None = None,
    by_name: dict[str, When] | None = None,
    many: list[Cat] | list[Dog] | None = None,
    at: When | Span | None = None,
):
    """Keeps."""


A, B = ({"properties": {name: {"type": "integer"}}} for name in "ab")
PLACES = [
    (keep.arguments.schema, lambda extra: extra),
    (keep.arguments.schema, lambda extra: {"pet": {"kind": "cat", **extra}}),
    (keep.arguments.schema, lambda extra: {"pet": {"kind": "dog", "tricks": [{"hour": 1, **extra}]}}),
    (keep.arguments.schema, lambda extra: {"pair": ["a", {"hour": 1, **extra}]}),
    (keep.arguments.schema, lambda extra: {"by_name": {"a": {"hour": 1, **extra}}}),
    (keep.arguments.schema, lambda extra: {"many": [{"kind": "dog", **extra}]}),
    (keep.arguments.schema, lambda extra: {"at": {"hour": 1, "hours": 2, **extra}}),
    ({"allOf": [A, {"$ref": "#/$defs/B"}], "$defs": {"B": B}}, lambda extra: {"a": 1, "b": 2, **extra}),
    (A | {"anyOf": [{"required": ["a"]}, B]}, lambda extra: {"a": 1, "b": 2, **extra}),
    (A | {"if": {"required": ["a"]}, "then": B}, lambda extra: {"a": 1, "b": 2, **extra}),
    (A | {"patternProperties": {"^x-": {}}}, lambda extra: {"x-b": 2, **extra}),
    ({"properties": {"n": A}}, lambda extra: {"n": {"a": 1, **extra}}),
]


@pytest.mark.parametrize(("schema", "place"), PLACES)
def test_an_unknown_argument_goes_back_at_any_depth_unless_it_is_empty(schema, place):
    for value in (True, False, 0, "asked to", " ", "null", [None]):
        (repair := Repair(schema)).fit(place({"reason": value}), schema, [])
        assert [path[-1] for path, _ in repair.problems] == ["reason"]
    for value in (None, "", [], {}):
        assert (repair := Repair(schema)).fit(place({"reason": value}), schema, []) == place({})
        assert (repair.problems, [change.startswith(DROPPED) for change in repair.changes]) == ([], [True])


@pytest.mark.parametrize("free", [{"type": "object"}, {"properties": {}}, A | {"additionalProperties": True}, {}])
def test_a_free_object_keeps_all_its_members(free):
    repair, given = Repair({"properties": {"n": free}}), {"n": {"x": 1, "y": None}}
    assert (repair.fit(given, repair.root, []), repair.problems) == (given, [])


@pytest.mark.parametrize("given", [{"pet": {"kind": "dog", "lives": 1}}, {"at": {"hour": 1, "hours": -1}}])
def test_no_branch_of_a_union_swallows_a_field_of_another(given):
    with pytest.raises(ValueError, match=r"lives|hours"):
        check_arguments(keep, given)


def test_an_answer_loses_no_field():
    with pytest.raises(ValueError, match="minute"):
        OutputTool(When.model_json_schema()).validate('{"hour": 9, "minute": 30}')


def test_nested_unions_are_fitted_without_trying_every_path():
    schema = {"anyOf": [{"properties": {"next": {"$ref": "#"}, name: {}}} for name in "ab"]}
    value = json.loads('{"next":' * 40 + "{}" + "}" * 40)
    assert Repair(schema).fit(value, schema, []) == value


@given(st.dictionaries(st.sampled_from(["room", "when", "seats", "unit", "quiet", "x"]), VALUES))
def test_a_repaired_call_needs_no_second_repair(arguments):
    fitted, _ = repaired(**arguments)
    again, repair = repaired(**fitted)
    assert (again, repair.changes) == (fitted, [])


@pytest.mark.parametrize("indexes", [(0, 1), (0, 0), (None, None)])
def test_streamed_pieces_join_into_their_calls(indexes):
    pieces = []
    for index, id in zip(indexes, "ab", strict=True):
        pieces += [
            {"index": index, "id": id, "name": "book", "args": '{"room"'},
            {"index": index, "args": f':"{id}"}}'},
        ]
    assert [call.arguments for call in as_written(AIMessage(""), pieces).calls] == ['{"room":"a"}', '{"room":"b"}']


def test_two_tools_streamed_under_one_index_and_id_are_two_calls():
    pieces = [
        {"index": 0, "id": "a", "name": name, "args": args} for name, args in [("bo", ""), ("ok", "{}"), ("pay", "{}")]
    ]
    assert [call.name for call in as_written(AIMessage(""), pieces).calls] == ["book", "pay"]
