"""A strict schema never changes which calls are possible."""

from typing import Annotated, Any, Literal

import pytest
from pydantic import BaseModel, Field

from handrail import Agent, tool
from handrail.testing import call


class Place(BaseModel):
    city: str
    floor: int = 0


class Patch(BaseModel):
    email: str | None = None


class Tree(BaseModel):
    children: list["Tree"]


def taking(annotation, *default):
    def use(value):
        """Use it."""
        return repr(value)

    use.__annotations__, use.__defaults__ = {"value": annotation}, default
    return tool(use, risk="read")


def offered(server, model, *tools):
    server.turns.append("ok")
    assert (Agent(model, tools).run("go").text, server.refused) == ("ok", [])
    return [each.get("function", each) for each in server.requests[-1]["tools"]]


@pytest.mark.parametrize(
    ("declared", "openai", "compatible", "anthropic"),
    [
        (taking(list[Literal["a", "b"]]), True, True, True),
        (taking(Annotated[int, Field(ge=1)]), True, True, False),
        (taking(int, 5), True, False, True),
        (taking(str | None, None), True, False, True),
        (taking(Annotated[Place, Field(description="Where.")]), True, False, True),
        (taking(str | None, "x"), False, False, True),
        (taking(Patch), False, False, True),
        (taking(dict), False, False, False),
        (taking(dict[str, int]), False, False, False),
        (taking(Any), False, False, False),
        (taking(set[int]), False, False, False),
        (taking(tuple[int, str]), False, False, False),
        (taking(Tree), False, False, False),
    ],
)
def test_a_tool_is_strict_only_where_its_meaning_stays(server, declared, openai, compatible, anthropic):
    models = {"openai:gpt-4o": openai, "openai:test": compatible, "anthropic:claude-sonnet-4-5": anthropic}
    for model, strict in models.items():
        (function,) = offered(server, model, declared)
        assert function.get("strict", False) == strict, model
        assert strict or declared.arguments.schema in (function.get("parameters"), function.get("input_schema"))


def test_null_for_an_optional_argument_means_its_default_at_any_depth(server):
    server.turns += [call("use", value={"city": "Rom", "floor": None}), "ok"]
    assert Agent("openai:gpt-4o", [taking(Place)]).run("go").calls[0].result == "Place(city='Rom', floor=0)"
    assert "Default: 0" in str(server.requests[0]["tools"])


def test_anthropics_limits_on_strict_tools_are_kept(server):
    tools = [tool(taking(str | None, None).run.function, name=f"use_{n}", risk="read") for n in range(30)]
    assert sum("strict" in function for function in offered(server, "anthropic:claude-sonnet-4-5", *tools)) == 16


@pytest.mark.parametrize("model", ["openai:gpt-4o", "anthropic:claude-sonnet-4-5"])
def test_a_condition_on_all_arguments_is_told_in_words_and_still_enforced(server, model):
    parameters = {"type": "object", "properties": {"id": {"type": "string"}}, "anyOf": [{"required": ["id"]}]}
    find = tool(lambda id: id, schema={"name": "find", "description": "Find.", "parameters": parameters}, risk="read")
    assert '"required": ["id"]' in offered(server, model, find)[0]["description"]
    server.turns += [call("find"), "ok"]
    assert Agent(model, [find]).run("go").calls[0].status == "invalid"


@pytest.mark.parametrize("model", ["openai:gpt-4o", "anthropic:claude-sonnet-4-5"])
def test_a_server_that_refuses_strict_tools_is_asked_without_from_then_on(server, model):
    server.rules.append(lambda body: ["The compiled grammar is too large"] * ("'strict': True" in str(body)))
    server.turns += [call("use", value=1), "ok"]
    assert (Agent(model, [taking(int)]).run("go").text, len(server.refused)) == ("ok", 1)
