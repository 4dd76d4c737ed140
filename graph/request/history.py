"""Finds the model's latest reply and its results in a list of messages."""

from collections.abc import Sequence

from langchain_core.messages import AIMessage, AnyMessage, ToolMessage


def last_exchange(messages: Sequence[AnyMessage]) -> tuple[int, AIMessage, list[ToolMessage]]:
    """Return the index of the model's latest reply, that reply, and the results that its calls have so far."""
    for index in reversed(range(len(messages))):
        if isinstance(reply := messages[index], AIMessage):
            return index, reply, [message for message in messages[index:] if isinstance(message, ToolMessage)]
    return len(messages), AIMessage(""), []
