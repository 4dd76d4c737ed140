"""Calls written as Python: `[get_weather(location="Oslo")]`. Only literals are read, and nothing is evaluated."""

import re
from collections.abc import Iterator
from typing import Any

from handrail.base.schema.literals import Cursor, ParseError, unique
from handrail.base.schema.repair import Repair
from handrail.models.parsing.calls import Toolset
from handrail.models.parsing.envelopes import ParsedCalls

_CALLEE = re.compile(r"([A-Za-z_][\w.-]{0,100})\(")
_KEYWORD = re.compile(r"([\w-]{1,100})\s{0,4}[=:]")


def read_list(cursor: Cursor, head: re.Match[str], tools: Toolset, marked: bool) -> ParsedCalls:
    cursor.position = head.start() + 1
    return [_call(cursor, tools) for _ in cursor.items("]")]


def read_one(cursor: Cursor, head: re.Match[str], tools: Toolset, marked: bool) -> ParsedCalls:
    cursor.position = head.start()
    return [_call(cursor, tools)]


def arguments(cursor: Cursor, name: str, tools: Toolset) -> dict[str, Any]:
    """Parse the arguments, starting just after the opening parenthesis."""
    return unique(_pairs(cursor, name, tools))


def _call(cursor: Cursor, tools: Toolset) -> tuple[str, Any]:
    printed = "print" not in tools.schemas and cursor.skip("print(")  # as Gemma does
    if not (callee := cursor.accept(_CALLEE)):
        raise cursor.missing("a call")
    given = arguments(cursor, callee[1], tools)
    if printed:
        cursor.expect(")")
    return callee[1], given


def _pairs(cursor: Cursor, name: str, tools: Toolset) -> Iterator[tuple[str, Any]]:
    named, schemas = False, tools.parameters(name)
    parameters = list(schemas)
    for position, _ in enumerate(cursor.items(")")):
        if keyword := cursor.take(_KEYWORD):
            named = True
            yield keyword[1], cursor.value()
            continue
        spread, value = cursor.skip("**"), cursor.value()
        if isinstance(value, dict) and (spread or (position == 0 and value.keys() <= set(parameters))):
            if not spread and parameters and Repair(tools.schema(name)).fits(value, schemas[parameters[0]]):
                raise ParseError("each argument needs its name")  # the object may be all of them, or the first
            named = True
            yield from value.items()
        elif named or position >= len(parameters):
            raise ParseError("each argument needs its name")
        else:
            yield parameters[position], value
