import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage

from handrail.base.schema.literals import ParseError, literal
from handrail.models.parsing.calls import Toolset
from handrail.models.parsing.read_reply import read_reply
from support.readings import (
    ARGS,
    BOOK,
    NUMBERS,
    OSLO,
    REFUSED,
    ROOMS,
    SCHEMAS,
    SUM,
    TAGS,
    WHEN,
    W,
    note,
    outcomes,
    read,
)

ROME = ("get_weather", {"location": "Rome"})
TEXT = st.text(max_size=8)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)


def native(name, arguments, **options):
    return outcomes(read(native=[(name, arguments)], **options))


@pytest.mark.parametrize(
    "name",
    [
        *("functions.get_weather", "functions.get_weather:0", "default_api:get_weather", "tools/get_weather"),
        *("get_weather<|channel|>commentary", " get_weather\n", "get_weather()", "functions_get_weather"),
        *("GetWeather", "GET_WEATHER", "get-weather", "Get Weather", "functions.getWeather"),
    ],
)
def test_a_name_is_read_through_its_affixes_case_and_separators(name):
    assert native(name, ARGS) == [OSLO]


@pytest.mark.parametrize("name", ["get_wether", "weather", "get_weather_v2", "admin.get_weather", "forget_weather", ""])
def test_a_name_is_never_guessed(name):
    assert native(name, ARGS) == [REFUSED]


def test_a_name_that_could_be_either_of_two_tools_is_neither():
    tools = Toolset({"get_user": {}, "getUser": {}})
    assert [tools.resolve(name) for name in ("getUser", "GetUser", "functions.getUser")] == ["getUser", None, "getUser"]


@pytest.mark.parametrize(
    ("arguments", "calls"),
    [
        (json.dumps(ARGS), [OSLO]),
        (json.dumps(json.dumps(ARGS)), [OSLO]),
        (f"```json\n{ARGS}\n```", [OSLO]),
        (f"{ARGS}<|call|>", [OSLO]),
        *((ARGS + surplus, [OSLO]) for surplus in ("}", "]", "}}", "]\n}", "]<|call|>")),
        (f"[{ARGS}]", [OSLO]),
        ("{location: 'Oslo', // the capital\n}", [OSLO]),
        ("{“location”: “Oslo”}", [OSLO]),
        ('{"location": "Oslo", "unit": ""}', [OSLO]),
        ('{"location": "Oslo", "unit": "null"}', [OSLO]),
        (f'{{"arguments": {ARGS}}}', [OSLO]),
        (f'{{"parameters": {json.dumps(ARGS)}}}', [OSLO]),
        (f'{{"type": "object", "properties": {ARGS}}}', [OSLO]),
        (f'{{"get_weather": {ARGS}}}', [OSLO]),
        (f'{{"type": "function", "function": {W}}}', [OSLO]),
        (f'{{"location": "Oslo", "input": {ARGS}}}', [OSLO]),
        (f"{{}}{ARGS}", [OSLO]),
        (f"{ARGS}{ARGS}", [OSLO]),
        (f'{ARGS}\n{{"location": "Rome"}}', [OSLO, ROME]),
        (f'[{ARGS}, {{"location": "Rome"}}]', [OSLO, ROME]),
        ('{"a": "31", "b": " -47"}', [SUM]),
        ("""{"item_ids": ["10", "22"], "tags": "['a, b', \\"it's\\"]", "urgent": "True"}""", [TAGS]),
        (f"{{'room': '007', 'when': {WHEN}, 'note': 'True, None,}} // \\d'}}", [note("True, None,} // \\d")]),
        (f'{{"room": "007", "when": {json.dumps(WHEN.replace(chr(34), chr(39)))}}}', [BOOK]),
        *((nothing, [ROOMS]) for nothing in ("null", "[]", '""', '"{}"', "{}{}", '{"": {}}', '{"arguments": {}}')),
    ],
)
def test_arguments_with_only_one_reading_are_repaired(arguments, calls):
    name = calls[0][0]
    assert native(name, arguments) == calls
    prefixes = (native(name, arguments[:end]) for end in range(len(arguments)))
    assert [call for found in prefixes for call in found if call not in (REFUSED, *calls)] == []


@pytest.mark.parametrize(
    "arguments",
    [
        f"{NUMBERS}{ARGS}",
        f'{ARGS}{{"unit": "fahrenheit"}}',
        f'{ARGS}{{"location": "Oslo", "unit": "fahrenheit"}}',
        f'{ARGS}{{"location": "Ro',
        f'{ARGS}, "unit": "fahrenheit"}}',
        f"{ARGS} or else Rome",
        f'{{"name": "add_numbers", "arguments": {ARGS}}}',
        f'{{"location": "Rome", "arguments": {ARGS}}}',
        "{'location': 'Oslo', 'location': 'Rome'}",
        '{"location": "Oslo", "unit": "celsius", "units": "fahrenheit"}',
        '{"location": "Oslo", "Location": "Rome"}',
        '{"location": "Oslo", "reason": "asked to"}',
        f'{{"arguments": {ARGS}, "type": "forecast"}}',
        '{"location": "Oslo", "in_fahrenheit": true}',
        '{"location": "C:\\Users\\new"}',
        "{'location': 'King's Lynn'}",
        "{location: Oslo}",
        '"Oslo"',
        "null",
    ],
)
def test_arguments_in_doubt_go_back(arguments):
    assert native("get_weather", arguments) == [REFUSED]


@pytest.mark.parametrize("finish", ["length", "model_length", "abort", "error"])
def test_the_last_call_of_a_reply_that_was_cut_off_is_refused_whatever_it_looks_like(finish):
    assert native("list_rooms", "", finish=finish) == native("get_weather", ARGS * 2, finish=finish) == [REFUSED]


@pytest.mark.parametrize("id", ["same", None])
def test_streamed_calls_under_one_index_are_told_apart_even_after_one_without_arguments(id):
    written = [("list_", ""), ("rooms", ""), ("get_weather", ARGS)]
    pieces = [{"index": 0, "id": id, "name": name, "args": arguments} for name, arguments in written]
    assert outcomes(read_reply(AIMessage(""), pieces, SCHEMAS)) == [ROOMS, OSLO]


def test_text_that_was_cleaned_keeps_the_id_that_ties_it_to_its_reasoning():
    reply = read_reply(AIMessage([{"type": "text", "text": "Four.<|im_end|>", "id": "msg_1"}]), (), SCHEMAS)
    assert reply.message.content == [{"type": "text", "text": "Four.", "id": "msg_1"}]


@pytest.mark.parametrize("schema", [{"properties": {"input": {"type": "object"}}}, {"type": "object"}])
def test_what_a_tool_may_really_take_is_not_unwrapped(schema):
    (call,) = read(native=[("run", '{"input": {"a": 1}}')], schemas={"run": schema}).calls
    assert (call.arguments, call.repairs) == ('{"input": {"a": 1}}', ())


@pytest.mark.parametrize(
    "text", ['<tool_call>{"name": "purge", "arguments": {}, "id": "7"}</tool_call>', '[purge({"where": {"a": 1}})]']
)
def test_a_call_with_two_readings_is_refused(text):
    schema = {"properties": {"where": {"type": "object"}, "id": {"type": "string"}}}
    assert read(text, schemas={"purge": schema}).calls[0].fault


@settings(max_examples=50)
@given(st.dictionaries(TEXT, VALUES, max_size=3), st.sampled_from([json.dumps, repr]))
def test_json_and_python_read_as_their_own_parsers_do_and_no_prefix_reads_at_all(value, write):
    text = write(value)
    assert literal(text) == value
    for end in range(len(text)):
        with pytest.raises(ParseError):
            literal(text[:end])
