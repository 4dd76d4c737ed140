"""Parses a reply's calls into the form that the gate takes."""

import secrets
import string
from collections.abc import Callable, Collection

from handrail.base.schema.repair import parse_arguments
from handrail.base.text import clip
from handrail.gate.planning import ProposedCall
from handrail.models.reply import RawCall, Reply
from handrail.prompts import render


def proposed_calls(reply: Reply, tools: Collection[str], objection: Callable[[str], str | None]) -> list[ProposedCall]:
    """Give each call an id of our own. `objection` says why a tool is not to be called now."""
    proposed = []
    for position, raw in enumerate(reply.calls, 1):
        args, problem = _parsed(raw, raw.name in tools)
        if reply.cut_off and position == len(reply.calls) and not raw.whole:
            args, problem = {}, render("feedback/cut_off", tool=clip(raw.name, 64) or "unnamed")
        proposed.append(
            ProposedCall(_new_id(), raw.name, args, raw.repairs, objection(raw.name or "unnamed") or problem)
        )
    return proposed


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
