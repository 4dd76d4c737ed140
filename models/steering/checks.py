"""Finds the calls that should go back to the model instead of to a tool or a person."""

import re
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any

from handrail.base.schema.walk import Schema
from handrail.base.text import to_json
from handrail.models.steering.conversation import Call, Outcome
from handrail.prompts import render

_SOURCE = re.compile(r"\bfrom `?([\w-]+)")
_ID_ARGUMENT = re.compile(r"(^|_)(ids?|IDs?)$|[a-z](Id|ID)s?$")
# A mail address, a phone number, or a code such as DE89-3704. No model can work one out, as it can a date or a sum.
_IDENTIFIER = re.compile(r"[^\s@]+@[^\s@]+\.\w+|(\+|[A-Z]{1,4}-?)\d[\d -]{2,}|\d[\d ]{6,}")


def objection(call: Call, outcomes: Sequence[Outcome], sources: str) -> str | None:
    """Return what to tell the model about this call, or None if it may run."""
    if _is_repeat(call, outcomes):
        return render("steering/repeated")
    for argument, value in _identifiers(call.arguments):
        if not _stands_in(value, sources):
            return render("steering/made_up", value=to_json(value), argument=argument)
    return None


def missing_look_up(call: Call, parameters: Mapping[str, Schema], called: Set[str], sources: str) -> str | None:
    """Name the tool to call first, if an argument is described as coming "from" it and the user has not given it.

    `parameters` holds the schema of each tool that may be called.
    """
    properties = parameters.get(call.name, {}).get("properties", {})
    for argument, value in call.arguments.items():
        description = about.get("description", "") if isinstance(about := properties.get(argument), Mapping) else ""
        for tool in _SOURCE.findall(description):
            if tool in parameters.keys() - called - {call.name} and not _stands_in(str(value), sources):
                return render("steering/look_up_first", argument=argument, tool=tool)
    return None


def _stands_in(value: str, sources: str) -> bool:
    """Whether it is there as a whole, in any case, with or without blanks and hyphens."""
    pattern = "[ -]?".join(map(re.escape, re.sub("[ -]", "", value)))
    return bool(re.search(rf"(?<![a-z0-9]){pattern}(?![a-z0-9])", sources, re.IGNORECASE))


def _is_repeat(call: Call, outcomes: Sequence[Outcome]) -> bool:
    """A call that failed is worth another try once something else has succeeded."""
    is_repeat = False
    for outcome in outcomes:
        if outcome.call == call and not outcome.failed:
            return True
        is_repeat = outcome.call == call or (is_repeat and outcome.failed)
    return is_repeat


def _identifiers(value: Any, argument: str = "") -> Iterator[tuple[str, str]]:
    """Yield each value that has the form or the argument name of an id, with that name."""
    if isinstance(value, Mapping):
        for name, part in value.items():
            yield from _identifiers(part, name)
    elif isinstance(value, list):
        for part in value:
            yield from _identifiers(part, argument)
    elif (
        type(value) in (str, int)
        and value != ""
        and (_ID_ARGUMENT.search(argument) or (isinstance(value, str) and _IDENTIFIER.fullmatch(value)))
    ):
        yield argument, str(value)
