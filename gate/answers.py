"""Reads what a person answered: LangChain's `{"decisions": […]}`, the same as JSON text, or plain words."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, JsonValue, ValidationError
from pydantic_core import from_json, to_jsonable_python

from handrail.base.errors import InvalidDecision, UsageError
from handrail.base.text import clip
from handrail.store.approvals import Approval

_WORDS = dict.fromkeys(("yes", "y", "approve", "approved", "accept", "ok", "ja"), "approve")
_WORDS |= dict.fromkeys(("no", "n", "reject", "rejected", "deny", "nein"), "reject")
_WORDS |= dict.fromkeys(("it happened", "happened", "it did", "it did happen"), "happened")
_WORDS |= dict.fromkeys(
    ("it did not", "did not", "it did not happen", "did not happen", "not happened"), "not_happened"
)
_WORDS |= dict.fromkeys(("run it again", "run again", "again"), "run_again")
OUTCOMES = ("happened", "not_happened", "run_again")
"""The answers that only a question about an unknown outcome takes."""
_HOW = 'Answer yes or no, or {"decisions": [{"type": "approve"}]} with approve, edit, reject or respond.'
_HOW += ' An unknown outcome takes "it happened", "it did not" or "run it again".'


class EditedAction(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    name: str | None = None
    args: dict[str, JsonValue]


class Decision(BaseModel):
    """A decision in the form of LangChain's `HumanInTheLoopMiddleware`, with more types and fields.

    An edit replaces the arguments. A required one that it leaves out keeps its value.
    """

    # A misplaced key, such as "args" beside "approve", must not approve the call as it stands.
    model_config = ConfigDict(extra="forbid", strict=True)

    type: Literal["approve", "edit", "reject", "respond", "happened", "not_happened", "run_again"]
    """`approve`, `edit`, `reject`, `respond`, `happened`, `not_happened` or `run_again`."""
    edited_action: EditedAction | None = None
    message: str | None = None
    value: JsonValue = None
    """An answer to a tool's `interrupt()` that is not text, in place of `message`."""
    id: str | None = None
    """The approval that it decides."""
    by: str | None = None
    always: bool = False


def _meaning(words: str) -> str | None:
    """The type of decision that some plain words stand for."""
    plain = re.sub("n['\u2019]t", " not", words[:100].strip(" \t\r\n.!'\"").lower())
    return _WORDS.get(" ".join(re.split(r"[\s_-]+", plain))) if len(words) <= 100 else None


def read_outcome(words: object) -> str:
    if (meaning := _meaning(str(words))) is None or meaning not in OUTCOMES:
        raise InvalidDecision(f"{words!r:.60} is no outcome. Choose from: {', '.join(OUTCOMES)}.")
    return meaning


def read_response(text: str, *, as_json: bool) -> dict[str, Any]:
    """Return the decision that responds with a typed text, or with the JSON value that it spells."""
    try:
        answer = {"value": from_json(text, allow_inf_nan=False)} if as_json else {"message": text}
    except (ValueError, TypeError) as error:
        raise InvalidDecision(f'The answer is not JSON, such as true, 20 or ["a", "b"]: {error}.') from None
    return {"type": "respond", **answer}


def read_decision(value: Any, approval: Approval | None = None, patch: Mapping[str, Any] | None = None) -> Decision:
    """Parse one decision, on `approval` if that is known. A `patch` of its arguments turns a yes into an edit."""
    if approval and patch not in (None, {}):
        try:
            value = value | {"type": "edit", "edited_action": {"args": approval.args | to_jsonable_python(patch)}}
        except TypeError, ValueError:
            raise InvalidDecision('args takes the arguments to change, as JSON values: {"eur": 20}.') from None
    if isinstance(value, bool):
        value = "yes" if value else "no"
    if isinstance(value, str):
        if (word := _meaning(value)) is None:
            raise InvalidDecision(f"{clip(value, 60)!r} is no decision. {_HOW}")
        value = {"type": word}
    try:
        decision = Decision.model_validate(_from_agent_inbox(value))
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"])) or "the decision"
        raise InvalidDecision(f"{clip(where, 60)}: {problem['msg']}. {_HOW}") from None
    if (decision.type == "edit") != (decision.edited_action is not None):
        raise InvalidDecision('An edit is {"type": "edit", "edited_action": {"name": …, "args": {…}}}.')
    if decision.type == "respond" and decision.value is None and not (decision.message or "").strip():
        raise InvalidDecision("A response needs its text: the model gets it as the call's result.")
    if approval and decision.id not in (None, approval.id):
        raise UsageError(f"The decision names approval {decision.id}, but {approval.id} was asked.")
    return decision


def _from_agent_inbox(value: Any) -> Any:
    """Translate an answer of LangChain's Agent Inbox, which has `type` and `args`. Return any other as it is."""
    match value:
        case {"type": "accept" | "edit", "args": {"action": name, "args": args}} if len(value) == 2:
            return {"type": "edit", "edited_action": {"name": name, "args": args}}
        case {"type": "accept" | "ignore" as kind, **rest} if rest in ({}, {"args": None}):
            return {"type": "approve" if kind == "accept" else "reject"}
        case {"type": "response", "args": text} if len(value) == 2:
            return {"type": "respond", "message": text}
    return value


def read_answer(value: Any, shown: Sequence[Approval], *, in_order: bool = True) -> list[tuple[Approval, Decision]]:
    """Match an answer to the questions that are shown. It is taken whole, or raises `InvalidDecision`.

    Without `in_order` the person may be looking at a longer list, so a place in it does not name a call.
    """
    decisions = [read_decision(item) for item in _items(value)]
    ids = [decision.id for decision in decisions]
    if any(ids):
        by_id = {approval.id: approval for approval in shown}
        if len(set(ids)) < len(ids) or not by_id.keys() >= set(ids):
            raise InvalidDecision(f"Each decision must name another open approval: {', '.join(by_id)}.")
        return [(by_id[str(decision.id)], decision) for decision in decisions]
    if not in_order:
        raise InvalidDecision("A call has meanwhile been decided elsewhere, or has expired. Answer for what is left.")
    if len(decisions) != len(shown):
        raise InvalidDecision(f"Give one decision for each of the {len(shown)} open calls, in order. {_HOW}")
    return list(zip(shown, decisions, strict=True))


def ids_in(value: Any) -> set[str]:
    """The approvals that an answer names."""
    return {item["id"] for item in _items(value) if isinstance(item, Mapping) and isinstance(item.get("id"), str)}


def _items(value: Any) -> list[Any]:
    if isinstance(value, str):
        try:
            value = json.loads(value)
        except ValueError, RecursionError:
            return re.split(r"[,;]", value)
        if isinstance(value, str):
            return _items(value)
    if isinstance(value, Mapping) and value.keys() == {"decisions"}:
        value = value["decisions"]
    return list(value) if isinstance(value, list | tuple) else [value]
