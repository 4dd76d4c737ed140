"""Names that a tool's module imports only for the type checker."""

import datetime
import sys
from functools import partial
from typing import TYPE_CHECKING, Annotated

import pytest
from pydantic import BaseModel

from handrail import SetupError, tool
from handrail.testing import call

if TYPE_CHECKING:
    import tabnanny
    from datetime import date as Day

    import not_installed
    from langgraph.prebuilt import ToolRuntime
    from pydantic import Field

    from handrail import Context


def test_the_types_that_a_tool_needs_are_imported_and_no_others(agent):
    def late(day: Day, ctx: Context[tabnanny.NannyNag]) -> bool:
        return ctx.deps != "deps"

    @tool(ask_if=late)
    def book(
        day: Day, nights: Annotated[int, Field(gt=0)], ctx: Context[tabnanny.NannyNag], runtime: ToolRuntime
    ) -> not_installed.Booking:
        """Book."""
        return f"{day == datetime.date(2027, 3, 1)} {ctx.deps} {runtime.context}"

    assert book.arguments.schema["properties"] == {
        "day": {"type": "string", "format": "date"},
        "nights": {"type": "integer", "exclusiveMinimum": 0},
    }
    run = agent(call("book", day="2027-03-01", nights=1), "Done.", tools=[book], deps="deps").run("go")
    assert run.calls[0].result == "True deps {}"
    assert "tabnanny" not in sys.modules and "Day" not in globals()


def test_a_prompt_may_name_such_a_type(agent):
    def prompt(ctx: Context[not_installed.User]) -> str:
        return "Be brief."

    assert agent("Done.", prompt=prompt).run("go").text == "Done."


def test_local_types_are_found_beside_one_that_is_not_imported():
    class Room(BaseModel):
        beds: int

    @tool
    def book(room: Room, day: Day) -> str:
        """Book."""

    assert book.arguments.validate({"room": {"beds": 2}, "day": "2027-03-01"}).values["room"] == Room(beds=2)


def query(text: str, database: not_installed.Database[int] | None) -> str:
    """Query."""
    return text


def test_a_type_that_cannot_be_imported_is_refused_only_where_the_schema_needs_it():
    with pytest.raises(SetupError, match="not_installed, in the type of database"):
        tool(query)
    assert list(tool(partial(query, database=None)).arguments.schema["properties"]) == ["text"]
    schema = {"name": "query", "parameters": {"properties": {"text": {}, "database": {"type": "string"}}}}
    assert tool(query, schema=schema).arguments.validate({"text": "a", "database": "b"}).values["database"] == "b"
