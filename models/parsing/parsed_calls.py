"""Parses the arguments of a reply's calls, and gives each call an id of our own."""

import secrets
import string
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from handrail.base.schema.repair import parse_arguments
from handrail.base.text import clip
from handrail.models.reply import RawCall, Reply
from handrail.prompts import render


class ParsedCall(NamedTuple):
    id: str
    name: str
    args: dict[str, Any]
    repairs: Sequence[str]
    problem: str | None
    """Feedback for the model, if the call cannot be read."""


def parsed_calls(reply: Reply, tools: Collection[str]) -> list[ParsedCall]:
    parsed = []
    for position, raw in enumerate(reply.calls, 1):
        args, problem = _parsed(raw, raw.name in tools)
        if reply.cut_off and position == len(reply.calls) and not raw.whole:
            args, problem = {}, render("feedback/cut_off", tool=clip(raw.name, 64) or "unnamed")
        parsed.append(ParsedCall(_new_id(), raw.name, args, raw.repairs, problem))
    return parsed


def _parsed(raw: RawCall, is_known: bool) -> tuple[dict[str, object], str | None]:
    """Return the arguments, or else feedback. For an unknown tool, its name is what the model has to hear about."""
    if raw.fault and (is_known or not raw.name):
        return {}, render("feedback/unreadable", problem=clip(raw.fault, 200))
    try:
        return parse_arguments(raw.arguments), None
    except ValueError as error:
        problem, text = clip(str(error), 200), clip(raw.arguments, 300)
        return {}, render("feedback/broken_json", tool=raw.name, problem=problem, text=text) if is_known else None


def _new_id() -> str:
    """Nine letters or digits, the one form that every provider accepts."""
    number, alphabet = secrets.randbits(64), string.ascii_letters + string.digits
    return "".join(alphabet[number // 62**place % 62] for place in range(9))
