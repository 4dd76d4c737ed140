"""Users' files of cases: what they may look like, and what is said about a mistake."""

import json
from contextlib import nullcontext

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from handrail import Agent, UsageError, tool
from handrail.evaluation import check, load_cases
from handrail.evaluation.advice import advise
from handrail.evaluation.matching import matches

WEATHER = {
    "name": "weather",
    "description": "The forecast for a city.",
    "parameters": {"properties": {"city": {"type": "string"}, "days": {"type": "integer"}}, "required": ["city"]},
}
HEAD = json.dumps({"tools": [WEATHER, "calculate"]})
CASE = '{"prompt": "Köln?", "expect": {"tool": "weather", "args": {"city": "Köln"}}}'


@pytest.fixture
def load(tmp_path):
    def read(text, encoding="utf-8", **options):
        (tmp_path / "cases.jsonl").write_bytes(text.encode(encoding))
        return load_cases(tmp_path / "cases.jsonl", **options)

    return read


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (f"{HEAD}\r\n\r\n{CASE}\r\n", "utf-8-sig"),
        (f"{HEAD}\n{CASE}", "utf-16"),
        (f"```jsonl\n# tools\n{HEAD},\n// cases\n  {CASE} # one\n```", "utf-8"),
        (json.dumps([json.loads(HEAD), json.loads(CASE)], indent=2), "utf-8"),
        (HEAD + '\n{"input": "Köln?", "expected": [{"name": "weather", "arguments": {"city": "Köln"}}]}', "utf-8"),
        (HEAD + '\n{"prompt": "Köln?", "expect": {"weather": {"city": "Köln"}}}', "utf-8"),
    ],
)
def test_a_file_reads_the_same_however_it_was_typed_and_saved(load, text, encoding):
    [case] = load(text, encoding)
    assert (case.prompt, list(case.declared)) == ("Köln?", ["weather", "calculate"])
    assert check(case, [("weather", {"city": "köln", "days": 2})]).passed
    assert check(case, [("weather", {"city": "Bonn"})]).arguments == [("weather", "city")]


@pytest.mark.parametrize(
    ("line", "fix"),
    [
        ("{'prompt': 'x'}", "double quotes"),
        ('{"prompt": "x", "expect": None}', "true, false or null"),
        ('{"prompt": "x", "expect": []', "never closed"),
        ('{"prompt": "x", "expect": [],}', "last comma"),
        ('{"prompt": "C:\\docs", "expect": []}', "backslash twice"),
        ('{"prompt": "x", "expect": {"weather": {}, "weather": {}}}', "write a list"),
        ('"What is the weather?"', "is a JSON object"),
        ('{"prompt": "x"}', '"expect": []'),
        ('{"expect": []}', 'no "prompt"'),
        ('{"prompt": "x", "expcet": []}', "Choose from: expect"),
        ('{"prompt": "x", "tool": "weather"}', 'Write "expect"'),
        ('{"prompt": "x", "expect": "wether"}', "Choose from: weather"),
        ('{"prompt": "x", "expect": "get_time"}', 'List it in "tools"'),
        ('{"prompt": "x", "expect": {"weather": {"citty": "Rome"}}}', "Choose from: city"),
        ('{"prompt": "x", "expect": {"weather": {"city": ["Rome", "Roma"]}}}', '{"$one_of": ["Rome", "Roma"]}'),
        ('{"prompt": "x", "expect": {"weather": {"days": "2"}}}', "not of type 'integer'"),
        ('{"prompt": "x", "expect": {"weather": {"days": NaN}}}', "not JSON"),
        ('{"prompt": "x", "expect": {"weather": {"city": null}}}', "it is required"),
        ('{"prompt": "x", "expect": {"weather": {"city": {"$oneof": []}}}}', "Choose from: $one_of"),
        ('{"prompt": "x", "expect": {"weather": {"city": {"$regex": "("}}}}', "not a regular expression"),
        ('{"prompt": "x", "chain": ["weather", "calculate"]}', 'needs a "result"'),
        ('{"prompt": "x", "chain": [[], "calculate"]}', "Only the last step"),
        ('{"prompt": "x", "expect": [], "tools": [{"name": "a"}]}', '"description"'),
        ('{"prompt": "x", "expect": [], "id": "line-2"}', "is taken"),
    ],
)
def test_a_mistake_names_its_line_and_the_fix(load, line, fix):
    with pytest.raises(UsageError) as error:
        load("\n".join([HEAD, CASE, line, CASE, "{"]))
    first, second = str(error.value).split("\n")
    assert "cases.jsonl, line 3: " in first
    assert fix in first
    assert "line 5: " in second


class Address(BaseModel):
    city: str
    zip: int = 0


def ship(to: Address | None = None, tags: tuple[str, ...] = ()):
    """Send a parcel."""


@pytest.mark.parametrize(
    ("args", "problem"),
    [
        ({"to": {"zip": 1}, "tags": "fragile"}, None),
        ({"to": {"city": {"$contains": "a"}, "zip": None}}, None),
        ({"to": {"cty": {"$contains": "a"}}}, "cty"),
        ({"to": {"zip": "one"}}, "not of type 'integer'"),
    ],
)
def test_an_object_may_be_expected_in_part_but_not_misspelt(args, problem):
    with pytest.raises(UsageError, match=problem) if problem else nullcontext():
        [case] = load_cases([{"prompt": "?", "expect": {"ship": args}}], Agent("local", [ship]))
        assert check(case, [("ship", {})]).fault == "wrong arguments"


KEYS = st.sampled_from(
    ["prompt", "expect", "chain", "tools", "tool", "args", "result", "weather", "city", "$one_of", "$contains", "id"]
)
JSON = st.recursive(
    st.none() | st.integers(0, 1) | KEYS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=5,
)


@given(st.sampled_from(["expect", "chain", "tools", "city"]), JSON)
def test_whatever_is_written_gives_a_case_that_can_be_scored_or_a_message(key, value):
    row = {"expect": {"weather": {"city": value}}} if key == "city" else {key: value}
    try:
        cases = load_cases([{"prompt": "?", "tools": [WEATHER], **row}])
    except UsageError as error:
        assert str(error).startswith("cases, case 1: ")
    else:
        assert not check(cases[0], [("other", {})]).passed
        assert check(cases[0], [("weather", {"city": "Rome"})]).fault != "no call"


@pytest.mark.parametrize(
    ("wanted", "right", "wrong"),
    [
        ("New York", " new  york", "NewYork"),
        (1, 1.0, True),
        (["a", "b"], ["A", "b"], ["b", "a"]),
        ("a", ["a"], ["a", "b"]),
        ({"a": 1, "b": None}, {"a": 1, "c": 3}, {"a": 1, "b": 2}),
        ({"$one_of": ["a", None]}, None, "b"),
        ({"$contains": ["late", "A-1"]}, "a-1 is LATE", "A-1"),
        ({"$regex": "^A-\\d$"}, "A-1", "a-1"),
        ({"$exact": "A"}, "A", "a"),
        ({"$any_order": [{"$any": True}, "a"]}, ["a", "b"], ["b", "c"]),
    ],
)
def test_what_a_value_matches(wanted, right, wrong):
    assert matches(wanted, right)
    assert not matches(wanted, wrong)


def test_a_built_in_tool_need_not_be_set_up_to_be_expected():
    mail, other = load_cases([{"prompt": "?", "expect": "send_email"}, {"prompt": "?", "expect": "calculate"}])
    assert set(mail.declared) ^ set(other.declared) == {"send_email", "draft_email"}


def test_cases_are_picked_by_set_id_and_limit():
    def ids(**options):
        return [case.id for case in load_cases(**options)]

    assert ids(sets=["chain", "single"], limit=1) == ["find", "find-cancel"]
    assert ids(ids=["find-*", "thanks"]) == ["find-cancel", "find-wake", "thanks"]
    with pytest.raises(UsageError, match="No case has the id 'thank'"):
        ids(ids=["thank", "find"])
    with pytest.raises(UsageError, match="Choose from: chain"):
        ids(sets=["chains"])


def test_vague_and_alike_descriptions_are_pointed_out_and_good_ones_are_not():
    described = {
        "handle": "Does stuff with the given data.",
        "get_order": "Gets the order.",
        "search_mail": "Search the user's messages by keyword.",
        "search_chat": "Searches messages of the user by keywords.",
        "add": "Add two numbers.",
        "tianqi": "查询城市的天气",
    }
    tools = [{"name": name, "description": text} for name, text in described.items()]
    advice = advise(load_cases([{"prompt": "?", "expect": [], "tools": tools}]))
    assert [(each.kind, *each.tools) for each in advice] == [
        ("vague", "handle"),
        ("vague", "get_order"),
        ("alike", "search_mail", "search_chat"),
    ]
    assert advise(load_cases()) == []
    assert advise([], agent=Agent("local", [tool(ship, description="A helper.")]))[0].tools == ["ship"]
