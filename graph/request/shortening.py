"""Fits a history into a model's context. The thread keeps everything: only the request is shortened."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, AnyMessage, SystemMessage

from handrail.base.images import images_in, with_images
from handrail.base.memo import Memo
from handrail.base.notes import is_request, notes_on
from handrail.base.text import to_json
from handrail.base.tokens import text_tokens
from handrail.graph.request.history import sendable
from handrail.models.portable import with_text
from handrail.prompts import render

STUB = 200
"""Characters that are left of an old result."""
_IMAGE, _FRAME = 1600, 8
_sizes: Memo[int] = Memo()


class Cut(NamedTuple):
    """How a history is shortened. It holds for later requests too, so that their beginning stays the same."""

    start: int = 0
    """Messages before this one are left out, but for system messages and the request that it serves."""
    stubs: int = 0
    """Results before this message are cut to a stub."""
    end: int = 0
    most: int = 0
    """Characters of each text in the other results and replies before `end`."""


def build_prompt(system: Sequence[SystemMessage], messages: Sequence[AnyMessage], cut: Cut) -> list[AnyMessage]:
    """The messages of a request."""
    if not any(cut):
        return [*system, *sendable(messages)]
    if cut.start:
        system = [SystemMessage("\n\n".join([*(message.text for message in system), render("history/left_out")]))]
    kept = [
        _stub(message) if index < cut.stubs else _clipped(message, cut.most) if index < cut.end else message
        for index, message in enumerate(messages[cut.start :], cut.start)
    ]
    return [*system, *_pinned(messages, cut.start), *sendable(kept)]


def choose_cut(budget: int, messages: Sequence[AnyMessage]) -> Cut:
    """The mildest cut to so many tokens, or else the hardest. Old results go first, then old messages.

    The request stays whole, and the latest calls stay with their results. Their texts are cut last.
    """
    request = request_slice(messages, len(messages) - 1)
    replies = [index for index in range(request.stop, len(messages)) if messages[index].type == "ai"]
    latest = replies[-1] if replies else request.start
    small = [message_tokens(_stub(message)) for message in messages[:latest]]
    excess = sum(map(message_tokens, messages)) - budget
    for index, size in enumerate(small):
        if excess <= 0:
            return Cut(stubs=index)
        excess -= message_tokens(messages[index]) - size

    # Earlier turns go whole, and then this turn's steps one by one.
    turns = [i for i in range(request.start + 1) if _opens_turn(messages[i])]
    saved = [0, *accumulate(0 if messages[i].type == "system" else size for i, size in enumerate(small))]
    pinned = sum(small[request.start : request.stop])
    starts = {0: 0} | {i: saved[i] for i in turns} | {i: saved[i] - pinned for i in replies[1:]}
    for start, saving in starts.items():
        if saving >= excess:
            return Cut(start, latest)

    last = [message for message in messages[latest:] if message.type in ("ai", "tool")]
    room = sum(map(message_tokens, last)) - (excess - saving)
    most = 4 * max(map(message_tokens, last), default=0)
    while most > STUB and sum(message_tokens(_clipped(message, most)) for message in last) > room:
        most = most * 9 // 10
    return Cut(start, latest, len(messages), max(most, STUB)) if last else Cut(start, latest)


def message_tokens(message: AnyMessage) -> int:
    if (size := _sizes.get(message)) is None:
        calls = message.tool_calls if isinstance(message, AIMessage) else []
        text = str(message.text) + "".join(call["name"] + to_json(call["args"]) for call in calls)
        frames = _FRAME * (1 + len(calls)) + _IMAGE * len(images_in(message.content))
        size = _sizes.put(message, text_tokens(text) + frames)
    return size


def request_slice(messages: Sequence[AnyMessage], index: int) -> slice:
    """The user's messages, piped text among them, that the message at this index belongs to."""
    while index > 0 and not is_request(messages[index]):
        index -= 1
    start = index
    while start > 0 and not _opens_turn(messages[start]):
        start -= 1
    return slice(start, index + 1)


def _opens_turn(message: AnyMessage) -> bool:
    return is_request(message) and not notes_on(message).get("joined")


def _pinned(messages: Sequence[AnyMessage], start: int) -> list[AnyMessage]:
    request = messages[request_slice(messages, start)] if start and messages[start].type == "ai" else []
    return [*(message for message in messages[:start] if message.type == "system"), *filter(is_request, request)]


def _stub(message: AnyMessage) -> AnyMessage:
    return _clipped(message, STUB) if message.type == "tool" else message


def _clipped(message: AnyMessage, most: int) -> AnyMessage:
    """A result or a reply with no text of over `most` characters. A stub has no images."""
    text, images = _clipped_value(str(message.text), most), images_in(message.content)
    if isinstance(message, AIMessage):
        calls = [call | {"args": _clipped_value(call["args"], most)} for call in message.tool_calls]
        if text == message.text and calls == message.tool_calls:
            return message
        return with_text(message, text, calls)
    if message.type != "tool" or (text == message.text and not (images and most == STUB)):
        return message
    if images and most == STUB:
        text, images = f"{text}\n{render('history/no_image')}", []
    return message.model_copy(update={"content": with_images(text, images)})


def _clipped_value(value: Any, most: int) -> Any:
    if isinstance(value, dict):
        return {name: _clipped_value(item, most) for name, item in value.items()}
    if isinstance(value, list):
        return [_clipped_value(item, most) for item in value]
    if isinstance(value, str) and len(value) > most + STUB // 2:  # the note takes room too
        return f"{value[:most]}\n{render('history/cut', shown=most, total=len(value))}"
    return value
