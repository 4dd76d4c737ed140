"""Plain functions of a list of messages."""

from collections.abc import Callable, Mapping, Sequence

from langchain_core.messages import AIMessage, AnyMessage, ToolMessage

from handrail.base.notes import notes_on, origin_of
from handrail.gate.messages import closing_message
from handrail.store.calls import CallRecord


def is_request(message: AnyMessage) -> bool:
    """Whether it came from outside, and is not our feedback in the user's role."""
    return message.type == "human" and origin_of(message) != "handrail"


def sendable(messages: Sequence[AnyMessage]) -> list[AnyMessage]:
    """Without empty replies, which the record keeps but providers refuse."""
    return [m for m in messages if m.type != "ai" or m.tool_calls or m.text.strip()]


def last_exchange(messages: Sequence[AnyMessage]) -> tuple[AIMessage, list[ToolMessage]]:
    """The model's latest reply, and the results that its calls have so far."""
    results: list[ToolMessage] = []
    for message in reversed(messages):
        if isinstance(message, AIMessage):
            return message, results[::-1]
        if isinstance(message, ToolMessage):
            results.append(message)
    return AIMessage(""), []


def paired(
    messages: Sequence[AnyMessage], recorded: Callable[[list[str]], Mapping[str, CallRecord]]
) -> list[AnyMessage]:
    """Return the history with exactly one result directly after each call, and without error notices.

    The record closes open calls. It also replaces a result that a client wrote, such as the "Successfully handled"
    that Agent Chat UI adds when its user types past an approval.
    """
    results: dict[tuple[int, str | None], ToolMessage] = {}
    made_at: dict[str | None, int] = {}  # a history from elsewhere may use an id more than once
    for index, message in enumerate(messages):
        if isinstance(message, AIMessage):
            made_at.update((call["id"], index) for call in (*message.tool_calls, *message.invalid_tool_calls))
        elif isinstance(message, ToolMessage) and message.tool_call_id in made_at:
            results.setdefault((made_at[message.tool_call_id], message.tool_call_id), message)

    history: list[AnyMessage] = []
    for index, message in enumerate(messages):
        if not isinstance(message, ToolMessage) and not (message.type == "ai" and origin_of(message) == "handrail"):
            history.append(message)
        if isinstance(message, AIMessage):
            names = {str(c["id"]): c["name"] for c in (*message.tool_calls, *message.invalid_tool_calls)}
            given = {id: results[index, id] for id in names if (index, id) in results}
            records = recorded([id for id in names if id not in given or not notes_on(given[id])])
            for id, name in names.items():
                record = records.get(id)
                stands = id in given and (record is None or record.lost_its_result)
                history.append(given[id] if stands else closing_message(id, name, record))
    return history
