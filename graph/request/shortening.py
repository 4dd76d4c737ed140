"""Fits a history into a model's context. The thread keeps everything: only the request is shortened."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, AnyMessage, SystemMessage

from handrail.base.images import images_in, with_images
from handrail.base.memo import Memo
from handrail.base.notes import is_request, notes_on
from handrail.base.text import to_json
from handrail.base.tokens import text_tokens
from handrail.models.portable import with_text
from handrail.prompts import render

STUB_CHARS = 200
"""Characters that are kept of an old tool result."""
_IMAGE_TOKENS, _FRAME_TOKENS = 1600, 8
_token_counts: Memo[int] = Memo()


class Cut(NamedTuple):
    """How a history is shortened. Later requests reuse it, so that the provider's prompt cache stays valid."""

    start: int = 0
    """Messages before this index are dropped, except system messages and the current turn's request."""
    stubs: int = 0
    """Tool results before this index are cut to a stub."""
    end: int = 0
    max_chars: int = 0
    """The limit for each text in the remaining results and replies before `end`."""


def build_prompt(system: Sequence[SystemMessage], messages: Sequence[AnyMessage], cut: Cut) -> list[AnyMessage]:
    """Return the messages to send: the cut applied, and without empty replies, which providers reject."""
    if cut.start:
        system = [SystemMessage("\n\n".join([*(message.text for message in system), render("history/left_out")]))]
    kept = [
        _stub(message) if index < cut.stubs else _truncate(message, cut.max_chars) if index < cut.end else message
        for index, message in enumerate(messages[cut.start :], cut.start)
    ]
    return [*system, *_pinned(messages, cut.start), *_without_empty_replies(kept)]


def choose_cut(budget: int, messages: Sequence[AnyMessage]) -> Cut:
    """Return the smallest cut that fits `budget` tokens, or the largest cut if none does.

    Old results are stubbed first, then old messages dropped, and last the latest calls and results truncated.
    The user's request is never cut.
    """
    request = request_slice(messages, len(messages) - 1)
    replies = [index for index in range(request.stop, len(messages)) if messages[index].type == "ai"]
    latest = replies[-1] if replies else request.start
    stub_tokens = [message_tokens(_stub(message)) for message in messages[:latest]]
    excess = total_tokens(messages) - budget
    for index, size in enumerate(stub_tokens):
        if excess <= 0:
            return Cut(stubs=index)
        excess -= message_tokens(messages[index]) - size

    # Drop whole earlier turns, and then this turn's steps one by one.
    turns = [i for i in range(request.start + 1) if _opens_turn(messages[i])]
    saved = [0, *accumulate(0 if messages[i].type == "system" else size for i, size in enumerate(stub_tokens))]
    pinned = sum(stub_tokens[request.start : request.stop])
    starts = {0: 0} | {i: saved[i] for i in turns} | {i: saved[i] - pinned for i in replies[1:]}
    for start, saving in starts.items():
        if saving >= excess:
            return Cut(start, latest)

    last = [message for message in messages[latest:] if message.type in ("ai", "tool")]
    room = total_tokens(last) - (excess - saving)
    max_chars = 4 * max(map(message_tokens, last), default=0)
    while max_chars > STUB_CHARS and total_tokens(_truncate(message, max_chars) for message in last) > room:
        max_chars = max_chars * 9 // 10
    return Cut(start, latest, len(messages), max(max_chars, STUB_CHARS)) if last else Cut(start, latest)


def total_tokens(messages: Iterable[AnyMessage]) -> int:
    return sum(map(message_tokens, messages))


def message_tokens(message: AnyMessage) -> int:
    if (size := _token_counts.get(message)) is None:
        calls = message.tool_calls if isinstance(message, AIMessage) else []
        text = str(message.text) + "".join(call["name"] + to_json(call["args"]) for call in calls)
        frames = _FRAME_TOKENS * (1 + len(calls)) + _IMAGE_TOKENS * len(images_in(message.content))
        size = _token_counts.put(message, text_tokens(text) + frames)
    return size


def request_slice(messages: Sequence[AnyMessage], index: int) -> slice:
    """Return the slice of user messages, piped text included, that opened the turn at this index."""
    while index > 0 and not is_request(messages[index]):
        index -= 1
    start = index
    while start > 0 and not _opens_turn(messages[start]):
        start -= 1
    return slice(start, index + 1)


def _without_empty_replies(messages: Sequence[AnyMessage]) -> list[AnyMessage]:
    """The record keeps them, but providers refuse them."""
    return [m for m in messages if m.type != "ai" or m.tool_calls or m.text.strip()]


def _opens_turn(message: AnyMessage) -> bool:
    return is_request(message) and not notes_on(message).get("joined")


def _pinned(messages: Sequence[AnyMessage], start: int) -> list[AnyMessage]:
    request = messages[request_slice(messages, start)] if start and messages[start].type == "ai" else []
    return [*(message for message in messages[:start] if message.type == "system"), *filter(is_request, request)]


def _stub(message: AnyMessage) -> AnyMessage:
    return _truncate(message, STUB_CHARS) if message.type == "tool" else message


def _truncate(message: AnyMessage, max_chars: int) -> AnyMessage:
    """Truncate each text of a result or a reply to `max_chars`. A stub also loses its images."""
    text, images = _truncate_strings(str(message.text), max_chars), images_in(message.content)
    if isinstance(message, AIMessage):
        calls = [call | {"args": _truncate_strings(call["args"], max_chars)} for call in message.tool_calls]
        if text == message.text and calls == message.tool_calls:
            return message
        return with_text(message, text, calls)
    if message.type != "tool" or (text == message.text and not (images and max_chars == STUB_CHARS)):
        return message
    if images and max_chars == STUB_CHARS:
        text, images = f"{text}\n{render('history/no_image')}", []
    return message.model_copy(update={"content": with_images(text, images)})


def _truncate_strings(value: Any, max_chars: int) -> Any:
    if isinstance(value, dict):
        return {name: _truncate_strings(item, max_chars) for name, item in value.items()}
    if isinstance(value, list):
        return [_truncate_strings(item, max_chars) for item in value]
    if isinstance(value, str) and len(value) > max_chars + STUB_CHARS // 2:  # the note takes room too
        return f"{value[:max_chars]}\n{render('history/cut', shown=max_chars, total=len(value))}"
    return value
