"""Keeps a thread to one user where a parent graph holds the messages, and our own state ends with each visit."""

from typing import Any

from langchain_core.messages import AnyMessage, HumanMessage
from langgraph.graph import END
from langgraph.types import Command

from handrail.base.notes import notes_on, stamp
from handrail.graph.node import Next, Visit
from handrail.graph.nodes.new_turn import ANOTHER_USER, user_of
from handrail.prompts import render


def owner_note(visit: Visit) -> dict[str, Any]:
    """For a reply's notes, which come back with the messages on the next visit."""
    return {"owner": [visit.thread, visit.turn["user"]]} if visit.nested else {}


def refusal_of_stranger(visit: Visit) -> Next | None:
    """Where the run goes instead, if the parent's thread belongs to another user."""
    known = _owner(visit) if visit.nested and visit.checkpointer else None
    if not known or known[0] == user_of(visit.state):
        return None
    # A subgraph cannot remove its parent's messages, but it can replace them.
    blanks = [
        HumanMessage(render("history/stranger"), id=message.id, response_metadata=stamp("handrail"))
        for message in visit.state["messages"][known[1] + 1 :]
        if message.type == "human"
    ]
    return Command(goto=END, update={"messages": blanks, "status": "failed", "error": ANOTHER_USER})


def _owner(visit: Visit) -> tuple[str | None, int] | None:
    """The thread's user, and the index of the last message that is known to be theirs."""
    messages: list[AnyMessage] = visit.state["messages"]
    store = visit.kit.store
    # A visit that still waits for a decision has returned no reply yet.
    waiting = {
        store.calls.get(visit.thread, [question.call])[question.call].turn: question.user
        for question in store.approvals.pending(thread=visit.thread)
    }
    for index, message in reversed(list(enumerate(messages))):
        if message.id in waiting:
            return waiting[message.id], index
        if (owner := notes_on(message).get("owner")) and owner[0] == visit.thread:
            return owner[1], index
    return None
