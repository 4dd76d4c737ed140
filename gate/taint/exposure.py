"""Whether a thread has held untrusted text or private data. It is stored, since messages can be removed."""

from collections.abc import Sequence

from langchain_core.messages import AnyMessage

from handrail.base.notes import Details, notes_on
from handrail.gate.context import GateContext
from handrail.gate.taint.history import history_index
from handrail.gate.taint.sources import EXPOSURES, Exposure, result_of_tool


def exposure(context: GateContext, kind: Exposure = "untrusted", messages: Sequence[AnyMessage] = ()) -> str | None:
    """Name the first such text that the thread has held. `messages` narrows the search to a part of its history."""
    marks, messages = context.store.marks, messages or context.history
    if known := marks.find(context.thread, context.conversation, kind):
        return known
    if first := history_index(messages, context.gate.tools).first(kind, len(messages)):
        marks.add(context.thread, context.root, kind, first)
    return first


def exposure_notes(context: GateContext, *, only_latest: bool) -> Details:
    """Return notes for a new reply. They travel with a history that a client keeps, which has no record here.

    With `only_latest`, all before the latest reply has been looked at already.
    """
    messages, before = context.history, Details()
    if only_latest:
        messages = messages[next((i for i in reversed(range(len(messages))) if messages[i].type == "ai"), 0) :]
        before = notes_on(messages[0])
    notes = Details()
    if untrusted := before.get("after") or exposure(context, "untrusted", messages):
        notes["after"] = untrusted
    if private := before.get("after_private") or exposure(context, "private", messages):
        notes["after_private"] = private
    return notes


def record_exposure(context: GateContext, *, from_calls: bool) -> None:
    """Put on record what a user's graph has read, before it trims or summarises that.

    With `from_calls`, also the results that it has removed before the gate saw them in a history.
    """
    store, missing = context.store, [kind for kind in EXPOSURES if not exposure(context, kind)]
    for name, trust in store.calls.tools_with_results(context.thread) if missing and from_calls else ():
        tool = context.gate.tools.get(name)
        if trust == "untrusted":
            store.marks.add(context.thread, context.root, "untrusted", result_of_tool(name))
        if trust != "neutral" and not (tool and tool.public):
            store.marks.add(context.thread, context.root, "private", result_of_tool(name))
