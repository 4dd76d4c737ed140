"""Keeps a thread to one user when the graph is a subgraph, whose own state is lost after each invocation."""

from langchain_core.messages import AnyMessage, HumanMessage

from handrail.base.langgraph_internals import checkpointer_of
from handrail.base.notes import Details, notes_on, stamp
from handrail.graph.node import Exit, NodeContext
from handrail.graph.nodes.new_turn import ANOTHER_USER, user_of
from handrail.prompts import render


def owner_note(context: NodeContext) -> Details:
    """Return the note that names a reply's owner. The parent passes it back in with the messages."""
    return {"owner": [context.thread, context.turn["user"]]} if context.nested else {}


def refuse_other_user(context: NodeContext) -> Exit | None:
    """Return a failure if the parent's thread belongs to another user."""
    known = _owner(context) if context.nested and checkpointer_of(context.config) else None
    if not known or known[0] == user_of(context.state):
        return None
    # A subgraph cannot remove its parent's messages, but it can replace them.
    blanks = [
        HumanMessage(render("history/stranger"), id=message.id, response_metadata=stamp("handrail"))
        for message in context.state["messages"][known[1] + 1 :]
        if message.type == "human"
    ]
    return Exit("failure", {"messages": blanks, "status": "failed", "error": ANOTHER_USER})


def _owner(context: NodeContext) -> tuple[str | None, int] | None:
    """The thread's user, and the index of the last message that is known to be theirs."""
    messages: list[AnyMessage] = context.state["messages"]
    store = context.store
    # An invocation that still waits for a decision has returned no reply yet.
    waiting = {
        store.calls.get(context.thread, [question.call])[question.call].turn: question.user
        for question in store.approvals.pending(thread=context.thread)
    }
    for index, message in reversed(list(enumerate(messages))):
        if message.id in waiting:
            return waiting[message.id], index
        if (owner := notes_on(message).get("owner")) and owner[0] == context.thread:
            return owner[1], index
    return None
