"""Turns the calls of a reply into records: each with an id of our own, valid arguments and a verdict."""

import hashlib
import json
import re
import secrets
import string
from collections.abc import Callable, Mapping
from typing import Any

from handrail.base.errors import choices
from handrail.base.records import replace
from handrail.base.schema.repair import Repair, parse_arguments
from handrail.base.text import clip
from handrail.gate.policy.permissions import with_defaults
from handrail.gate.review import invalid_arguments, review
from handrail.graph.node import Visit
from handrail.models.reply import RawCall, Reply
from handrail.prompts import render
from handrail.store.approvals import Approval
from handrail.store.calls import CallRecord
from handrail.tools.definition.arguments import InvalidArguments
from handrail.tools.definition.tool import AnyTool

MOST_CALLS = 256


def plan(visit: Visit, reply: Reply, objection: Callable[[str], str | None]) -> tuple[list[CallRecord], list[Approval]]:
    """Changes nothing: the model node stores what is returned. `objection` says why a tool is not to be called now."""
    calls: list[CallRecord] = []
    questions: list[Approval] = []
    created = visit.kit.store.now()
    for position, raw in enumerate(reply.calls):
        call = CallRecord(
            visit.thread, _new_id(), visit.kit.name, visit.turn["id"], *visit.place, created, position,
            tool=re.sub(r"[^A-Za-z0-9_-]", "_", raw.name[:64]) or "unnamed",  # providers refuse other names
            args={}, repairs=list(raw.repairs),
        )  # fmt: skip
        cut_off = reply.cut_off and position == len(reply.calls) - 1 and not raw.whole
        call = _read(call, raw, visit.kit.tools, cut_off=cut_off)
        if feedback := objection(call.tool):
            call = replace(call, status="invalid", result=feedback)
        if call.status == "ready":
            writes = [earlier for earlier in calls if earlier.risk != "read" and earlier.status != "invalid"]
            verdict = review(visit, call, twin=any(write.signature == call.signature for write in writes))
            # A call may only become valid through a write before it. It is reviewed again in its turn.
            if not (writes and verdict.call.status == "invalid"):
                call = verdict.call
                questions += [verdict.question] if verdict.question else []
        calls.append(call)
    return calls, questions


def checked(tool: AnyTool, arguments: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any] | None, list[str]]:
    """A record's `args`, `given` and `repairs`. Raises `InvalidArguments`."""
    repair = Repair(tool.arguments.schema)
    given = repair.fit(dict(arguments), tool.arguments.schema, [])
    if repair.problems:
        raise InvalidArguments(repair.problems)
    valid = tool.arguments.validate(given)
    if valid.shown == given:
        return valid.shown, None, repair.changes
    # A validator that, say, doubles a number must not get its own output when the call runs.
    try:
        settled = tool.arguments.validate(valid.shown).values == valid.values
    except InvalidArguments:
        settled = False
    return valid.shown, None if settled else given, repair.changes


def _read(call: CallRecord, raw: RawCall, tools: Mapping[str, AnyTool], *, cut_off: bool) -> CallRecord:
    def invalid(feedback: str) -> CallRecord:
        return replace(call, status="invalid", result=feedback)

    tool = tools.get(raw.name)
    if cut_off:
        return invalid(render("feedback/cut_off", tool=call.tool))
    if call.position >= MOST_CALLS:
        return invalid(render("feedback/too_many_calls", most=MOST_CALLS))
    if raw.fault and (tool or not raw.name):
        return invalid(render("feedback/unreadable", problem=clip(raw.fault, 200)))
    try:
        call = replace(call, args=parse_arguments(raw.arguments))
    except ValueError as error:
        if tool:
            problem, text = clip(str(error), 200), clip(raw.arguments, 300)
            return invalid(render("feedback/broken_json", tool=tool.name, problem=problem, text=text))
    if tool is None:
        return invalid(render("feedback/unknown_tool", name=clip(raw.name, 100), tools=choices(raw.name, tools)))
    try:
        args, given, repairs = checked(tool, call.args)
    except InvalidArguments as error:
        return invalid(invalid_arguments(tool, error))
    same, repairs = signature(tool, args), [*raw.repairs, *repairs]
    return replace(call, args=args, given=given, repairs=repairs, signature=same, proposed=same, risk=tool.risk)


def signature(tool: AnyTool, args: Mapping[str, Any]) -> str:
    """The same however the call is spelt: with or without defaults, 20 or 20.0, one item or a list of one."""
    values = {n: v[0] if isinstance(v, list) and len(v) == 1 else v for n, v in with_defaults(tool, args).items()}
    plain = json.loads(
        json.dumps(values), parse_float=lambda text: int(text[:-2]) if text.endswith(".0") else float(text)
    )
    return hashlib.sha256(json.dumps([tool.name, plain], sort_keys=True).encode()).hexdigest()[:32]


def _new_id() -> str:
    """Nine letters or digits, the one form that every provider accepts."""
    number, alphabet = secrets.randbits(64), string.ascii_letters + string.digits
    return "".join(alphabet[number // 62**place % 62] for place in range(9))
