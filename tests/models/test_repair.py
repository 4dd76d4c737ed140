import json
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage
from pydantic import BaseModel

from handrail import tool
from handrail.models.repair import Repair, parse_arguments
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


@pytest.mark.parametrize(
    ("extra", "dropped"),
    [
        ({"reason": "asked to"}, True),
        ({"city": "Oslo"}, True),
        ({"units": ""}, True),
        ({"scale": "f"}, False),
        ({"temperature_unit": "kelvin"}, False),
        ({"chairs": [1]}, False),
    ],
)
def test_an_invented_argument_is_dropped_unless_it_may_be_meant_for_a_real_one(extra, dropped):
    fitted, repair = repaired(room="A", when={"hour": 9}, **extra)
    assert (fitted, bool(repair.problems)) == ({"room": "A", "when": {"hour": 9}}, not dropped)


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
