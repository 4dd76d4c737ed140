"""The tools node: has the gate run the calls of the latest reply."""

from collections.abc import Mapping

from langchain_core.messages import RemoveMessage, ToolCall

from handrail.base.notes import notes_on
from handrail.base.steps import Steps
from handrail.gate.batch import Batch, Slot
from handrail.gate.outcome import answers, messages_in
from handrail.gate.replays import for_this_branch
from handrail.graph.node import Exit, NodeContext
from handrail.graph.nodes.retry import after_success
from handrail.graph.request.history import last_exchange
from handrail.store.calls import CallRecord


def tools(context: NodeContext) -> Steps[Exit]:
    messages = context.state["messages"]
    at, reply, earlier = last_exchange(messages)
    # A client can add a result of its own, as Agent Chat UI does. The record says what a call did.
    foreign = [RemoveMessage(str(message.id)) for message in earlier if not notes_on(message)]
    earlier = [message for message in earlier if notes_on(message)]
    answered = {message.tool_call_id for message in earlier}
    calls = [call for call in reply.tool_calls if call["id"] not in answered]

    gate = context.for_gate(messages[:at], reply)
    records = context.store.calls.get(context.thread, [str(call["id"]) for call in calls])
    reviewed = ((call, as_reviewed(call, records)) for call in calls)
    slots = [Slot(call, record and for_this_branch(gate, record)) for call, record in reviewed]
    batch = Batch(gate, slots, on_pool=context.loop is not None)
    while not batch.questions() and (unfinished := [slot for slot in slots if not slot.result]):
        yield from batch.run(unfinished)
    if batch.questions():
        yield from batch.run_ahead()

    results, questions = [slot.result for slot in slots if slot.result], batch.questions()
    update = {"messages": [*foreign, *results], "status": "running", **context.changes(questions=questions)}
    if questions:
        unknown = any(slot.record and slot.record.doubtful for slot in slots)
        turn = {**context.turn, "last": (results or earlier)[-1].id if results or earlier else reply.id}
        return Exit("outcome unknown" if unknown else "new question", update | {"status": "waiting", "turn": turn})
    if error := next(filter(None, map(_unusable_command, slots)), None):
        return Exit("error", update | {"error": error})
    if counted := after_success(context, reply, [*earlier, *results]):
        return Exit("results", update | {"turn": counted})
    return Exit("error", update)


def as_reviewed(call: ToolCall, records: Mapping[str, CallRecord]) -> CallRecord | None:
    """State can be edited, as in Studio. Only a call that stands as it was reviewed can run."""
    record = records.get(str(call["id"]))
    same = record and record.tool == call["name"] and (record.edited or record.args == call["args"])
    return record if same else None


def _unusable_command(slot: Slot) -> str | None:
    """Return the error for a `Command` that holds more than the call's own result. This graph has no place for more."""
    for command in slot.outcome.commands if slot.outcome else ():
        others = [message for message in messages_in(command) if not answers(message, slot.tool_call["id"])]
        only_messages = command.update is None or (
            isinstance(command.update, dict) and command.update.keys() <= {"messages"}
        )
        if others or not only_messages or command.goto or command.graph or command.resume is not None:
            return (
                f"{slot.tool_call['name']} has run, but returned a Command that changes the graph's state or route, "
                "which Agent cannot apply. Use the tool in a graph of your own, through handrail.Gate."
            )
    return None
