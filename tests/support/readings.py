"""Tools, and replies to read against them. The replies are model-written and model-labelled."""

from typing import Literal

from langchain_core.messages import AIMessage
from pydantic import BaseModel

from handrail import tool
from handrail.base.schema.repair import parse_arguments
from handrail.gate.validation import check_arguments
from handrail.models.parsing.read_reply import read_reply
from handrail.models.reply import RAW_CALLS


class When(BaseModel):
    date: str
    hour: int


@tool(risk="read")
def get_weather(location: str, unit: Literal["celsius", "fahrenheit"] = "celsius"):
    """Gives the weather."""


@tool(risk="read")
def add_numbers(a: int, b: int):
    """Adds."""


@tool(risk="read")
def tag_items(item_ids: list[int], tags: list[str], urgent: bool = False):
    """Tags items."""


@tool(risk="read")
def book_room(room: str, when: When, note: str | None = None):
    """Books a room."""


@tool(risk="read")
def list_rooms():
    """Lists the rooms."""


TOOLS = {one.name: one for one in (get_weather, add_numbers, tag_items, book_room, list_rooms)}
SCHEMAS = {name: one.arguments.schema for name, one in TOOLS.items()}
REFUSED = "refused"


def read(text="", native=(), finish="stop", history=(), schemas=SCHEMAS):
    calls = [{"id": "same", "name": name, "args": arguments} for name, arguments in native]
    message = AIMessage(text, response_metadata={RAW_CALLS: calls, "finish_reason": finish})
    return read_reply(message, (), schemas, history)


def outcomes(reply):
    """For each call, its tool and final arguments, or `REFUSED`. It spares a run of the graph."""

    def outcome(call):
        if call.fault or call.name not in TOOLS or (reply.cut_off and not call.whole):
            return REFUSED
        try:
            return call.name, check_arguments(TOOLS[call.name], parse_arguments(call.arguments))[0]
        except ValueError:
            return REFUSED

    return [outcome(call) for call in reply.calls]


OSLO = ("get_weather", {"location": "Oslo"})
SUM = ("add_numbers", {"a": 31, "b": -47})
ROOMS = ("list_rooms", {})
TAGS = ("tag_items", {"item_ids": [10, 22], "tags": ["a, b", "it's"], "urgent": True})
BOOK = ("book_room", {"room": "007", "when": {"date": "2027-03-01", "hour": 9}})

W = '{"name": "get_weather", "arguments": {"location": "Oslo"}}'
S = '{"name": "add_numbers", "arguments": {"a": 31, "b": -47}}'
HERMES = f"<tool_call>\n{W}\n</tool_call>"
ARGS, NUMBERS = '{"location": "Oslo"}', '{"a": 31, "b": -47}'
WHEN = '{"date": "2027-03-01", "hour": 9}'
QWEN = "<function=get_weather>\n<parameter=location>\nOslo\n</parameter>\n</function>"


def note(text):
    return "book_room", BOOK[1] | {"note": text}
