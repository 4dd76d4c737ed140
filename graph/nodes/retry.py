"""The retry node: gives the model feedback, counts attempts, and ends a run that gets nowhere."""

import hashlib
import json
from collections.abc import Sequence

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolMessage

from handrail.base.images import images_in, with_images
from handrail.base.notes import hidden_id, notes_on, stamp
from handrail.base.text import clip
from handrail.gate.messages import status_of, with_results
from handrail.graph.config import AgentConfig
from handrail.graph.node import Exit, NodeContext
from handrail.graph.request.history import last_exchange
from handrail.graph.request.reply_requirements import ReplyRequirements
from handrail.graph.state import Turn
from handrail.models.parsing.unclear import is_unclear
from handrail.prompts import render

MAX_REPEATS = 4
"""Replies in a row with the same calls and results. A few are allowed, since a model may be polling."""
_MAX_SEEN = 8
_FAILED = ("error", "invalid", "skipped")


def retry(context: NodeContext) -> Exit:
    if context.state.get("error"):  # a tool has returned what this graph cannot apply
        return Exit("failure", context.with_notice({"status": "failed", "error": context.state["error"]}))
    _, reply, results = last_exchange(context.state["messages"])
    added: list[AnyMessage] = []
    if not reply.tool_calls:
        added.append(HumanMessage(notes_on(reply)["feedback"], id=hidden_id(), response_metadata=stamp("handrail")))
        if is_unclear(reply) and ReplyRequirements(context.agent, context.turn).allow_prose:  # its text was streamed
            context.emit("restart")
    elif not results:  # every call was invalid, and its record says why
        added += with_results([reply], lambda _, ids: context.store.calls.get(context.thread, ids))[1:]
        results = [message for message in added if isinstance(message, ToolMessage)]
        for message in results:
            context.emit_result(message)

    last = (added or context.state["messages"])[-1]
    turn = _update_counters(context.turn, reply, results, last)
    if reason := _stop_reason(context.agent, turn, reply, last):
        return Exit(
            "budget spent", context.with_notice({"messages": added, "turn": turn, "status": "limit", "error": reason})
        )
    if turn["repeats"] > 1 and results:
        nudge = f"{last.text}\n{render('feedback/repeating')}"
        added = [*added[:-1], last.model_copy(update={"content": with_images(nudge, images_in(last.content))})]
    return Exit("feedback", {"messages": added, "turn": turn, "status": "running"})


def after_success(context: NodeContext, reply: AIMessage, results: Sequence[ToolMessage]) -> Turn | None:
    """Return the updated turn if the results can go straight to the model, or None if they need the retry node."""
    if not results or any(status_of(result) in _FAILED for result in results):
        return None
    turn = _update_counters(context.turn, reply, results, results[-1])
    return turn if not turn["repeats"] and turn["steps"] < context.agent.max_steps else None


def _update_counters(turn: Turn, reply: AIMessage, results: Sequence[ToolMessage], last: AnyMessage) -> Turn:
    if is_unclear(reply):  # it may be a good answer, so it is neither a failure nor progress
        return {**turn, "last": last.id}
    calls = {call["id"]: [call["name"], call["args"]] for call in reply.tool_calls}
    exchange = sorted({json.dumps([calls.get(r.tool_call_id), r.content], sort_keys=True) for r in results})
    fingerprint = hashlib.sha256("".join(exchange).encode()).hexdigest()[:12]
    failed = all(status_of(result) in _FAILED for result in results)
    return {
        **turn,
        "failures": turn["failures"] + 1 if failed else 0,
        "repeats": turn["repeats"] + 1 if fingerprint in turn["seen"] else 0,
        "seen": [*turn["seen"], fingerprint][-_MAX_SEEN:],
        "last": last.id,
    }


def _stop_reason(agent: AgentConfig, turn: Turn, reply: AIMessage, last: AnyMessage) -> str | None:
    """Return the error for the limit that the turn has reached, if any."""
    if turn["failures"] > agent.retries:
        problem = clip(last.text.partition("\n")[0], 300)
        return f"Stopped after {turn['failures']} failed attempts (retries={agent.retries}). The last: {problem}"
    if turn["repeats"] >= MAX_REPEATS:
        what = ", ".join(dict.fromkeys(call["name"] for call in reply.tool_calls)) or "an unusable reply"
        return f"Stopped because the model kept repeating {what} without progress."
    if turn["steps"] >= agent.max_steps:
        return f"Stopped after {turn['steps']} model requests. Resume the thread, or raise max_steps."
    return None
