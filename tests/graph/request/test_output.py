"""`output=`: a validated object, together with tools."""

import json
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Literal, NotRequired, TypedDict

import pytest
from langchain_core.messages import AIMessage
from pydantic import AfterValidator, BaseModel, RootModel, create_model, field_validator

from handrail import UsageError, tool
from handrail.graph.request import output_types
from handrail.testing import call


class Report(BaseModel):
    """What became of an order."""

    order: str
    due: date
    eur: float = 0

    @field_validator("order")
    @classmethod
    def known(cls, order):
        assert order.startswith("A"), "orders begin with A"
        return order


class Outline(BaseModel):
    title: str
    parts: list["Outline"] = []


GOOD = {"order": "A1", "due": "2027-03-01"}
REPORT = Report(**GOOD)


def test_it_is_an_instance_and_its_json_is_the_text(agent):
    *events, run = agent(call("status", order="A1"), ["Here.", call("final_result", GOOD)]).stream("go", output=Report)
    assert (run.output, json.loads(run.text), run.to_dict()["output"]) == (REPORT, GOOD, GOOD)
    assert [event["text"] for event in events if event["type"] == "text"] == [run.text]
    assert ([c.tool for c in run.calls], run.steps[1].reply["calls"][0]["name"]) == (["status"], "final_result")


@pytest.mark.parametrize("text", [json.dumps(GOOD), f"```json\n{json.dumps(GOOD)}\n```"])
def test_plain_json_will_do(agent, text):
    assert agent(text).run("go", output=Report).output == REPORT


@pytest.mark.parametrize(
    ("fault", "told"),
    [
        ("It is due in March.", "final_result"),
        (call("final_result", GOOD | {"order": "B"}), "orders begin with A"),
        (call("final_result", order="A1"), "due"),
        ([call("final_result", GOOD), call("final_result", GOOD | {"eur": 1})], "several"),
        (call("final_result", json.dumps(GOOD)[:-1]), "final_result"),
        (AIMessage('{"order": "A1", "due": "2027-03-01"}', response_metadata={"finish_reason": "length"}), "cut off"),
    ],
)
def test_a_fault_goes_back_to_the_model(agent, fault, told):
    a = agent(fault, call("final_result", GOOD))
    assert a.run("go", output=Report).output == REPORT
    assert told in a.model.requests[1][-1].text


def test_prose_may_be_only_an_intent_and_bars_tools_the_second_time(agent, shop):
    look = [call("status", order=order) for order in "AB"]
    a = agent("I will look.", look[0], "It is due.", "In March.", look[1], call("final_result", GOOD))
    assert (a.run("go", output=Report).output, shop.ran) == (REPORT, [("status", "A")])


def test_an_object_with_none_of_the_fields_is_no_answer(agent):
    class Found(BaseModel):
        ids: list[int] = []

    assert agent('{"error": "No access"}', '{"ids": [1]}').run("go", output=Found).output.ids == [1]


def test_classes_with_one_name_and_schema_keep_their_own_validators(agent):
    def up_to(most):
        return create_model("Count", n=Annotated[int, AfterValidator(lambda n: min(n, most))])

    a = agent(call("refund", order="A", eur=1), '{"n": 500}', '{"n": 500}')
    waiting = a.run("go", output=up_to(10))
    assert (a.run("go", output=up_to(999)).output.n, a.approve(waiting.pending[0].id).output.n) == (500, 10)


def test_no_valid_answer_is_a_limit_without_output(agent):
    run = agent("No.", "No!", retries=1).run("go", output=Report)
    assert (run.status, run.output) == ("limit", None)


def test_it_outlasts_an_approval_in_another_process_and_ends_with_its_turn(agent):
    run = agent(call("refund", order="A1", eur=5)).run("go", output=Report)
    output_types._adapters.clear()
    later = agent(call("final_result", GOOD | {"order": "B"}), call("final_result", GOOD), "Hello")
    assert later.approve(run.pending[0].id).output == later.get(run.thread).output == REPORT
    assert later.run("Hi", thread=run.thread).output is None


def test_without_the_class_the_schema_is_enforced_and_the_answer_is_data(agent):
    schema = Report.model_json_schema() | {"title": "Gone"}
    graph = agent(call("final_result", order=[]), call("final_result", GOOD)).agent.compile()
    assert json.loads(graph.invoke({"messages": ["go"], "output_schema": schema})["messages"][-1].text) == GOOD


@pytest.mark.parametrize(
    ("kind", "reply", "data"),
    [
        (RootModel[list[int]], call("final_result", value=[1, 2]), [1, 2]),
        (RootModel[list[int]], "[1, 2]", [1, 2]),
        (Outline, call("final_result", title="a", parts=[{"title": "b"}]), {"title": "a", "parts": [{"title": "b"}]}),
    ],
)
def test_lists_and_classes_that_hold_themselves(agent, kind, reply, data):
    assert agent(reply).run("go", output=kind).output == kind.model_validate(data)


def test_a_tool_of_the_same_name_stays_a_tool(agent):
    own = tool(lambda: "mine", schema={"name": "final_result", "description": "Mine.", "parameters": {}}, risk="read")
    run = agent(call("final_result"), call("final_result_", GOOD), tools=[own]).run("go", output=Report)
    assert (run.calls[0].result, run.output) == ("mine", REPORT)


def test_required_means_a_real_tool(agent, shop):
    a = agent(call("final_result", GOOD), call("status", order="A1"), call("final_result", GOOD))
    assert (a.run("go", output=Report, tool_choice="required").output, len(shop.ran)) == (REPORT, 1)


@dataclass
class Payment:
    eur: float
    due: date


class Line(TypedDict, total=False):
    due: date


class Invoice(TypedDict):
    lines: list[Line]
    note: NotRequired[str]


PAYMENT, DUE = {"eur": 5, "due": "2027-03-01"}, date(2027, 3, 1)


@pytest.mark.parametrize("restarted", [False, True])
@pytest.mark.parametrize(
    ("kind", "wrong", "right", "value"),
    [
        (Payment, {"eur": 5}, PAYMENT, Payment(5, DUE)),
        (Invoice, {"note": "x"}, {"lines": [{"due": "2027-03-01"}, {}]}, {"lines": [{"due": DUE}, {}]}),
        (list[Payment], {"value": [{}]}, {"value": [PAYMENT]}, [Payment(5, DUE)]),
        (Report | Payment, {"value": {"eur": 5}}, {"value": PAYMENT}, Payment(5, DUE)),
        (list[Invoice] | None, {}, {"value": None}, None),
        (tuple[date, ...], {"value": ["soon"]}, {"value": ["2027-03-01"]}, (DUE,)),
        (Literal["yes", "no"], {"value": "maybe"}, {"value": "no"}, "no"),
    ],
)
def test_other_types_are_validated_and_outlast_a_restart(agent, kind, wrong, right, value, restarted):
    a = agent(call("refund", order="A", eur=1), call("final_result", wrong), call("final_result", right))
    run = a.run("go", output=kind)
    if restarted:
        output_types._adapters.clear()
    done = a.approve(run.pending[0].id)
    assert (done.status, done.output, done.usage.requests) == ("done", value, 3)
    output_types._adapters.clear()
    assert a.get(run.thread).output == value


@pytest.mark.parametrize("kind", [[Report], "Report", REPORT, BaseModel, object, list[UsageError]])
def test_what_is_no_type_for_json_is_refused(agent, kind):
    with pytest.raises(UsageError, match=r"takes a type|as JSON"):
        agent().run("go", output=kind)
