"""Whether a thread has held an outsider's text, or private data."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage

from handrail.base.notes import notes_on
from handrail.gate.taint.digest import digest_of
from handrail.gate.taint.sources import EXPOSURES, Exposure
from handrail.graph.node import Visit


def read_before(visit: Visit, call: str) -> Sequence[AnyMessage]:
    """What the model had read when it made a call. The results of the same reply came too late to sway it."""
    messages = visit.state["messages"]
    for index in reversed(range(len(messages))):
        if isinstance(reply := messages[index], AIMessage):
            return messages[:index] if any(made["id"] == call for made in reply.tool_calls) else messages
    return messages


def exposure(visit: Visit, messages: Sequence[AnyMessage], kind: Exposure = "untrusted") -> str | None:
    """The first such text that the thread has held. It goes on record, since messages can be removed."""
    marks = visit.kit.store.marks
    if known := marks.find(visit.thread, conversation(visit), kind):
        return known
    if first := digest_of(messages, visit.kit.tools).first(kind, len(messages)):
        marks.add(visit.thread, visit.turn["root"], kind, first)
    return first


def note_exposure(visit: Visit) -> dict[str, Any]:
    """Notes for a reply. They go with it into a history that a client keeps, where no thread leads to our record."""
    messages, noted = visit.state["messages"], {}
    if visit.turn["steps"]:  # what came before this turn's latest reply has been looked at, and is on record
        messages = messages[next((i for i in reversed(range(len(messages))) if messages[i].type == "ai"), 0) :]
        noted = notes_on(messages[0])
    found = {note: noted.get(note) or exposure(visit, messages, kind) for kind, note in EXPOSURES.items()}
    return {note: first for note, first in found.items() if first}


def conversation(visit: Visit) -> str | None:
    """None in a subgraph, which only knows a conversation by a first message that its parent can remove."""
    return None if visit.nested else visit.turn["root"]
