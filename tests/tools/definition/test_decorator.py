import datetime
from dataclasses import dataclass
from enum import Enum
from functools import partial
from typing import Annotated

import pytest
from langchain_core.tools import BaseTool, InjectedToolArg, StructuredTool, ToolException
from langchain_core.tools import tool as langchain_tool
from pydantic import AfterValidator, Field

from handrail import Agent, Context, Permission, SetupError, tool
from handrail.testing import call

PARAMETERS = {
    "type": "object",
    "properties": {
        "order": {"type": "string", "pattern": "^A-[0-9]+$"},
        "eur": {"type": "number", "maximum": 100},
        "how": {"enum": ["card", "cash"], "default": "card"},
    },
    "required": ["order", "eur"],
}
ABOUT = {"name": "pay_back", "description": "Pays back."}


def plain(order: str, eur: float = 1):
    """Pay money back."""
    return order, eur


def test_the_schema_comes_from_hints_and_the_docstring():
    @tool(risk="read")
    def find(query: str, limit: Annotated[int, Field(le=9)] = 3, *, ctx: Context):
        """Find things.

        Args:
            query: What to
                look for.
        """

    assert find.definition["function"] == {
        "name": "find",
        "description": "Find things.",
        "parameters": {
            "type": "object",
            "properties": {
                "query": {"type": "string", "description": "What to look for."},
                "limit": {"type": "integer", "maximum": 9, "default": 3},
            },
            "required": ["query"],
        },
    }


def test_a_tool_can_still_be_called_as_a_function():
    assert tool(plain)("A", eur=2) == ("A", 2)


def test_the_function_gets_the_types_that_it_asked_for(agent):
    class Size(Enum):
        BIG = "big"

    @dataclass
    class Box:
        size: Size

    got = []

    @tool(risk="read")
    def ship(day: datetime.date, /, box: "Box", json: int, _id: int = Field(4, gt=0), **more):
        """Ships."""
        got.extend([day, box, json, _id, more])

    agent(call("ship", day="2027-01-02", box={"size": "big"}, json=1, field_2=2), "ok", tools=[ship]).run("go")
    assert got == [datetime.date(2027, 1, 2), Box(Size.BIG), 1, 4, {"field_2": 2}]


def test_methods_and_partials_are_tools_and_what_is_fixed_stays_fixed(agent):
    class Bank:
        def balance(self, account: str) -> str:
            """Tells the balance."""
            return account

    tools = [tool(Bank().balance, risk="read"), tool(partial(plain, eur=5), risk="read")]
    a = agent(
        [call("balance", account="a"), call("plain", order="A"), call("plain", order="A", eur=99)], "ok", tools=tools
    )
    a.run("go")
    assert a.told[:2] == ["a", '["A", 5]']
    assert "eur: there is no such argument" in a.told[2]


@pytest.mark.parametrize(
    "definition",
    [
        {"type": "function", "function": ABOUT | {"parameters": PARAMETERS}},
        {"type": "function", **ABOUT, "parameters": PARAMETERS, "strict": True},
        ABOUT | {"input_schema": PARAMETERS},
    ],
    ids=["chat", "responses", "anthropic"],
)
def test_a_json_definition_gives_the_name_and_is_enforced(agent, definition):
    declared = tool(lambda **arguments: arguments, schema=definition, risk="read")
    assert declared.definition["function"] == ABOUT | {"parameters": PARAMETERS}
    wrong = [{"order": "B-1", "eur": 1}, {"order": "A-1", "eur": 101}, {"order": "A-1", "eur": 1, "how": "gold"}]
    a = agent(
        [call("pay_back", arguments) for arguments in (*wrong, {"order": "A-1", "eur": "7"})], "ok", tools=[declared]
    )
    a.run("go")
    for told, problem in zip(a.told, ["does not match", "maximum of 100", "is not one of"], strict=False):
        assert problem in told
    assert a.told[3] == '{"how": "card", "order": "A-1", "eur": 7}'


def test_langchain_tools_run_sync_or_async_and_their_validators_run_once(agent):
    @langchain_tool
    def double(n: Annotated[int, AfterValidator(lambda n: 2 * n)]) -> int:
        """Doubles."""
        return n

    async def refuse() -> str:
        """Refuses."""
        raise ToolException("Not today.")

    refusing = StructuredTool.from_function(coroutine=refuse, handle_tool_error=True)
    a = agent([call("double", n=2), call("refuse")], "ok", tools=[double, tool(refusing, risk="read")])
    (approval,) = a.run("go").pending
    assert [c.status for c in a.approve(approval.id).calls] == ["done", "error"]
    assert (approval.args, a.told) == ({"n": 4}, ["4", "Error: Not today."])


def test_a_subclass_of_base_tool_runs_its_async_form_and_keeps_its_state(agent):
    class Counter(BaseTool):
        name: str = "count"
        description: str = "Counts."
        total: int = 0

        def _run(self, n: int):
            raise NotImplementedError

        async def _arun(self, n: int):
            self.total += n

    counter = Counter()
    agent(call("count", n=2), "ok", tools=[counter], allow=["count"]).run("go")
    assert counter.total == 2


def test_a_return_type_need_not_be_imported():
    def look(order: "str") -> "OnlyForTypeCheckers":  # noqa: F821
        """Looks."""

    assert tool(look).arguments.schema["properties"] == {"order": {"type": "string"}}


def test_a_pattern_holds_to_the_very_end_of_the_text():
    with pytest.raises(ValueError, match="does not match"):
        defined(PARAMETERS).arguments.validate({"order": "A-1\n", "eur": 1})


def undescribed(order: str):
    return order


def opaque(connection: datetime.tzinfo):
    """Takes what JSON cannot express."""


@langchain_tool
def injected(user: Annotated[str, InjectedToolArg]) -> str:
    """Takes what the model must not choose."""
    return user


def defined(parameters, function=lambda **_: None):
    return tool(function, schema=ABOUT | {"parameters": parameters})


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Agent("local", [undescribed]), "no description"),
        (lambda: Agent("local", [plain, tool(plain)]), "Two tools are named plain"),
        (lambda: Agent("local", [plain], allow=["plian"]), "Choose from: plain"),
        (lambda: Agent("local", [plain], allow=[Permission("plain", oder="A")]), "Choose from: order"),
        (lambda: Agent("local", [plain], allow="plain"), "takes a list"),
        (lambda: Agent("local", plain), "takes a list"),
        (lambda: Agent("local", [[plain]]), "Unpack"),
        (lambda: Agent("local", max_steps=0), "max_steps"),
        (lambda: tool("read"), "risk="),
        (lambda: tool(plain, risk="safe"), "read, write, destructive"),
        (lambda: tool(plain, riks="read"), "Choose from: risk"),
        (lambda: tool(plain, timeout=0), "timeout"),
        (lambda: tool(plain, targets=["to"]), "no argument 'to'"),
        (lambda: tool(plain, ask_if=lambda amount: True), "takes 'amount'"),
        (lambda: tool(plain, ask_if=lambda order, euro=0: euro > 20), "takes 'euro'"),
        (lambda: tool(plain, ask_if=lambda amount=0: amount > 20), "takes 'amount'"),
        (lambda: tool(lambda: 1, description="x"), "cannot name a tool"),
        (lambda: tool(opaque), "JSON cannot express"),
        (lambda: tool(injected), "injected"),
        (lambda: tool(plain, schema=PARAMETERS), "whole definition"),
        (lambda: defined({"type": "array"}), '"type": "object"'),
        (lambda: defined({"properties": {"a": {"type": "text"}}}), "invalid at"),
        (lambda: defined({"properties": {"a": {"pattern": "("}}}), "invalid at"),
        (lambda: defined({"properties": {"a": {"$ref": "https://example.com/a"}}}), "does not hold"),
        (lambda: defined(PARAMETERS, plain), "has 'how'"),
    ],
)
def test_what_cannot_work_is_refused_when_it_is_declared(mistake, message):
    with pytest.raises(SetupError, match=message):
        mistake()
