"""What the model node does with input from outside the loop: a new message, or a run that goes on."""

import json
from collections.abc import Collection

from langchain_core.messages import RemoveMessage

from handrail.base.notes import is_request
from handrail.graph.node import Exit
from handrail.graph.request.output import check_schema
from handrail.graph.request.reply_requirements import parse_tool_choice
from handrail.graph.state import State, Turn

ANOTHER_USER = "This thread belongs to another user. Start a new thread."
TURN_INPUT_CLEARED = {"tool_choice": None, "output_schema": None}
"""The update that keeps one turn's input from the next."""


def has_new_input(state: State) -> bool:
    """False where the tools or retry node has just handed back."""
    turn, messages = state.get("turn"), state["messages"]
    if not (turn and messages) or state.get("status") != "running":
        return True
    return messages[-1].id != turn["last"] or messages[-1].type == "ai"


def refuse_input(state: State) -> Exit | None:
    """Where the run goes instead, if its input cannot be taken."""
    messages, before = state["messages"], state.get("turn")
    if not messages:
        return Exit("failure", {"status": "failed", "error": "There is no message to answer."})
    if not before or before["user"] == user_of(state):
        return None
    # Take the stranger's messages out again, and leave the thread as its user left it.
    ours = [index for index, message in enumerate(messages) if message.id in (before["id"], before["last"])]
    update = {
        "messages": [RemoveMessage(str(message.id)) for message in messages[ours[-1] + 1 if ours else 0 :]],
        "user": before["user"],
        "context": before["context"],
        **TURN_INPUT_CLEARED,
        "error": ANOTHER_USER,
    }
    if state.get("status") == "waiting":
        return Exit("sensitive calls", update)
    return Exit("failure", update | {"status": "failed"})


def new_turn(state: State, tools: Collection[str]) -> Turn:
    """Raises `HandrailError` for a `tool_choice` or `output_schema` that cannot be met."""
    messages, before = state["messages"], state.get("turn")
    request = next((message for message in reversed(messages) if is_request(message)), messages[-1])
    choice, output = parse_tool_choice(state.get("tool_choice"), tools), state.get("output_schema")
    if output is not None:
        check_schema(output)
    if before and before["id"] == request.id:  # it goes on after an outage or a limit
        choice, output = choice or before["choice"], output or before["output"]
    turn = Turn(
        id=str(request.id),
        root=before["root"] if before else str(messages[0].id),
        user=user_of(state),
        context={} if state.get("context") is None else state["context"],
        choice=choice,
        output=output,
        steps=0,
        failures=0,
        repeats=0,
        seen=[],
        last=messages[-1].id,
    )
    if before and before["id"] == request.id:
        at_limit = state.get("status") == "limit"  # only there does a resume bring a fresh budget
        turn["budget_from"] = str(before["last"]) if at_limit else before.get("budget_from", turn["id"])
        turn["outer"] = [each | {"budget": None} if at_limit else each for each in before.get("outer", ())]
    return turn


def user_of(state: State) -> str | None:
    """A parent graph may keep something other than text under this key."""
    user = state.get("user") or None
    return user if isinstance(user, str | None) else json.dumps(user, sort_keys=True, default=str)
