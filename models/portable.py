"""Rewrites a history for a model that would refuse it as it stands. The thread keeps it unchanged."""

import hashlib
import re
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage, ToolMessage

from handrail.base.images import images_in, with_images
from handrail.base.notes import KEY as NOTES_KEY
from handrail.prompts import render


def is_neutral(reply: AnyMessage) -> bool:
    return isinstance(reply.content, str) and not reply.additional_kwargs


def neutral(reply: AnyMessage) -> AnyMessage:
    """Return the reply with only its text and calls."""
    return reply.model_copy(update={"content": str(reply.text), "additional_kwargs": {}, "response_metadata": {}})


def with_text(reply: AIMessage, text: str, calls: Sequence[Any]) -> AIMessage:
    """Return a reply with other text and calls. Its blocks go, since they repeat both; its signatures stay."""
    extras = {name: value for name, value in reply.additional_kwargs.items() if name != "tool_calls"}
    notes = {name: value for name, value in reply.response_metadata.items() if name == NOTES_KEY}
    changes = {"content": text, "tool_calls": calls, "additional_kwargs": extras, "response_metadata": notes}
    return reply.model_copy(update=changes)


def without_images(messages: Sequence[AnyMessage]) -> list[AnyMessage]:
    return [
        message.model_copy(update={"content": f"{message.text}\n{render('images/unseen')}".strip()})
        if images_in(message.content)
        else message
        for message in messages
    ]


def with_images_after_results(messages: Sequence[AnyMessage]) -> list[AnyMessage]:
    """Move the images in results to a user message after them. Most servers take images only from the user."""
    moved: list[AnyMessage] = []
    for are_results, group in groupby(messages, key=lambda message: message.type == "tool"):
        images: list[Any] = []
        for message in group:
            held = images_in(message.content) if are_results else []
            moved.append(message.model_copy(update={"content": str(message.text)}) if held else message)
            images += held
        if images:
            moved.append(HumanMessage(with_images(render("images/of_results"), images)))
    return moved


def in_strict_order(messages: Sequence[AnyMessage]) -> list[AnyMessage]:
    """Make the roles alternate and each id nine letters or digits, as Mistral and some chat templates demand."""
    instructions = [str(message.text) for message in messages if message.type == "system"]
    ordered: list[AnyMessage] = [SystemMessage("\n\n".join(instructions))] if instructions else []
    for message in merge_user_messages([message for message in messages if message.type != "system"]):
        if isinstance(message, AIMessage):
            calls = [call | {"id": _short_id(str(call["id"]))} for call in message.tool_calls]
            message = message.model_copy(update={"tool_calls": calls})
        elif isinstance(message, ToolMessage):
            message = message.model_copy(update={"tool_call_id": _short_id(message.tool_call_id)})
        elif ordered and ordered[-1].type == "tool":
            ordered.append(AIMessage(render("history/bridge")))
        ordered.append(message)
    return ordered


def merge_user_messages(messages: Sequence[AnyMessage]) -> list[AnyMessage]:
    """Join consecutive messages in the user's role into one."""
    result: list[AnyMessage] = []
    for from_user, group in groupby(messages, key=lambda message: message.type == "human"):
        run = list(group)
        if from_user and len(run) > 1:
            text = "\n\n".join(str(message.text) for message in run)
            images = [block for message in run for block in images_in(message.content)]
            run = [HumanMessage(with_images(text, images))]
        result += run
    return result


def _short_id(id: str) -> str:
    return id if re.fullmatch(r"[A-Za-z0-9]{9}", id) else hashlib.sha256(id.encode()).hexdigest()[:9]
