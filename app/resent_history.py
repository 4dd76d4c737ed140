"""Finds what is new in the messages of a client that sends its whole conversation each time.

The two are aligned by the user's messages. A client's copy of the replies often lacks the calls and results, or joins
the texts, and the thread's own record of them counts anyway.
"""

import json
from bisect import bisect_left
from collections.abc import Sequence

from langchain_core.messages import AIMessage, AnyMessage

from handrail.base.notes import is_request


def new_messages(given: Sequence[AnyMessage], stored: Sequence[AnyMessage]) -> list[AnyMessage]:
    """Return `given` without the start that the thread holds already. It is empty for a retry of the last message."""
    requests = [index for index, message in enumerate(given) if is_request(message)]
    symbols: dict[str, str] = {}  # one character for each distinct message, so that `in` finds a run of them

    def spelled(messages: Sequence[AnyMessage]) -> str:
        return "".join(symbols.setdefault(_content(m), chr(len(symbols))) for m in messages if is_request(m))

    theirs, ours = spelled(given), spelled(stored)
    matched = bisect_left(range(1, len(theirs) + 1), True, key=lambda count: theirs[:count] not in ours)
    unanswered = bool(stored) and not (isinstance(stored[-1], AIMessage) and not stored[-1].tool_calls)
    has_replies = any(message.type == "ai" for message in given)
    if unanswered and has_replies and ours.endswith(theirs):
        return []
    for count in range(min(matched, len(requests) - 1), 0, -1):
        # Without a reply after it, a known message may be one part of a new request, as a document is.
        between = given[requests[count - 1] + 1 : requests[count]]
        if any(message.type == "ai" for message in between) or (unanswered and ours.endswith(theirs[:count])):
            known = {_content(message) for message in stored if message.type == "system"}
            start = requests[count]
            return [*(m for m in given[:start] if m.type == "system" and _content(m) not in known), *given[start:]]
    return list(given)


def _content(message: AnyMessage) -> str:
    """The content, in a form that is the same for a text and for a block with that text."""
    others = [block for block in message.content_blocks if block["type"] != "text"]
    return json.dumps([message.text.strip(), [{**block, "id": None} for block in others]], sort_keys=True, default=str)
