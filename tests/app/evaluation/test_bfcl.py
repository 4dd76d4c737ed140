"""BFCL's format, on cases of our own."""

import json

import pytest

from handrail import UsageError
from handrail.evaluation import bfcl, check, evaluate, load_cases
from handrail.evaluation.bfcl_answers import wrong_arguments
from handrail.testing import ScriptedModel, call

PROPERTIES = {
    "city": {"type": "string"},
    "days": {"type": "integer"},
    "budget": {"type": "float", "description": "Euros."},
    "point": {"type": "tuple", "items": {"type": "float"}},
    "hotel": {"type": "dict", "properties": {"name": {"type": "any"}}},
    "legs": {"type": "array", "items": {"type": "dict"}},
}
PLAN = {"name": "trip.plan", "description": "Plan.", "parameters": {"type": "dict", "properties": PROPERTIES}}
ROME, OSLO = call("trip_plan", city="Rome"), call("trip_plan", city="Oslo")


@pytest.fixture
def package(tmp_path):
    data = tmp_path / "bfcl_eval" / "data"
    (data / "possible_answer").mkdir(parents=True)
    (data.parent / "__init__.py").write_text("raise SystemExit('imported')")
    truth = [{"trip.plan": {"city": [city], "days": ["", 1]}} for city in ("Rome", "Oslo")]
    said = [("system", "Be brief."), ("user", "Hi."), ("assistant", "Hello."), ("user", "Rome and Oslo.")]
    question = [[{"role": role, "content": text} for role, text in said]]
    for name in ("parallel", "irrelevance", "live_relevance", "multi_turn_base"):
        for folder, row in (
            (data, {"question": question, "function": [PLAN]}),
            (data / "possible_answer", {"ground_truth": truth}),
        ):
            rows = [json.dumps({"id": f"{name}_{number}", **row}) for number in range(3)]
            (folder / f"BFCL_v4_{name}.json").write_text("\n".join(rows))
    return data.parent


def test_the_sets_are_found_in_a_folder_a_file_or_the_package_which_is_not_imported(package, monkeypatch):
    def ids(source, **options):
        return [case.id for case in load_cases(source, **options)]

    monkeypatch.syspath_prepend(package.parent)
    assert ids("bfcl", limit=1) == ids(package, limit=1) == ["parallel_0", "irrelevance_0"]
    assert ids(package / "data/BFCL_v4_parallel.json", ids=["*[02]"]) == ["parallel_0", "parallel_2"]
    assert ids(package, ids=["live_relevance_1"]) == ["live_relevance_1"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("multi_turn_base", "by running its tools"),
        ("simple_javascript", "source text"),
        ("paralel", "Choose from: parallel"),
        ("multiple", "cannot be read"),
    ],
)
def test_a_set_that_cannot_be_scored_says_why(package, name, message):
    with pytest.raises(UsageError, match=message):
        load_cases(package, sets=[name])


def test_the_dialect_becomes_json_schema():
    function = bfcl.to_definition(PLAN)["function"]
    assert (function["name"], function["parameters"]["type"]) == ("trip_plan", "object")
    assert function["parameters"]["properties"] == PROPERTIES | {
        "budget": {"type": "number", "description": "Euros. This is a float type value.", "format": "float"},
        "point": {"type": "array", "items": {"type": "number"}},
        "hotel": {"type": "object", "properties": {"name": {"type": "string"}}},
        "legs": {"type": "array", "items": {"type": "object"}},
    }


@pytest.mark.parametrize(
    ("name", "accepted", "right", "wrong"),
    [
        ("city", ["St. John's, NL"], 'st john"s nl', "St John"),
        ("days", [1, 2], 2, 2.0),
        ("days", [1], 1, True),
        ("days", ["trip_length"], "trip_length", "Trip length"),
        ("budget", [20.0], 20, "20"),
        ("point", [[1.0, 2.0]], [1.0, 2.0], [1, 2]),
        ("hotel", [{"name": ["Le Lac"], "stars": ["", 3]}], {"name": "le-lac"}, {"stars": 3}),
        ("legs", [[{"to": ["A"]}, {"to": ["B"]}]], [{"to": "a"}, {"to": "b"}], [{"to": "b"}, {"to": "a"}]),
    ],
)
def test_values_are_compared_by_bfcls_rules(name, accepted, right, wrong):
    found = [wrong_arguments(args, {name: accepted}, PLAN["parameters"]) for args in ({name: right}, {name: wrong}, {})]
    assert found == [[], [name], [name]]


def test_the_calls_of_any_framework_can_be_checked(package):
    case = bfcl.read_set("parallel", package)[0]
    oslo = ("trip_plan", {"city": "Oslo", "days": 1})
    assert check(case, [oslo, ("trip_plan", {"city": "Rome"})]).passed
    assert check(case, [oslo, ("trip_plan", {"city": "Rome", "budget": 1})]).arguments == [("trip_plan", "budget")]
    assert check(case, [oslo]).fault == "missing call"


@pytest.mark.parametrize(
    ("name", "faults"),
    [
        ("parallel", [None, "missing call", "no call"]),
        ("irrelevance", ["unwanted call", "unwanted call", None]),
        ("live_relevance", [None, None, "no call"]),
    ],
)
def test_only_the_first_usable_reply_counts(package, name, faults):
    with ScriptedModel([[OSLO, ROME], ROME, "No."]) as model:
        report = evaluate(load_cases(package, sets=[name]), model)
    assert [result.fault for result in report.results] == faults
    assert [message.text for message in model.requests[0]] == ["Be brief.", "Hi.", "Hello.", "Rome and Oslo."]
