"""Reads a model's reply into its text and its calls, wherever and however the model wrote them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from handrail.base.schema.repair import BESIDE_PROSE
from handrail.base.text import well_formed
from handrail.models.parsing.arguments import normalize_call, resolve_name
from handrail.models.parsing.calls import RawCall, Schemas, Toolset
from handrail.models.parsing.quotations import Quotations
from handrail.models.parsing.scanner import Scanner
from handrail.models.parsing.unclear import UNCLEAR, shows_call, was_asked
from handrail.models.reply import Reply, as_written
from handrail.prompts import render


def read_reply(
    message: AIMessage,
    streamed: Sequence[Mapping[str, Any]],
    schemas: Schemas,
    history: Sequence[BaseMessage] = (),
    *,
    untagged: bool = True,
) -> Reply:
    """Find and repair the reply's calls. `schemas` holds the parameters of each tool on offer.

    `untagged` is False for a model that calls natively and reliably: only a family's tags count in its text.
    """
    reply = as_written(message, streamed, schemas)
    tools, text = Toolset(schemas), well_formed(str(message.text))
    scanner = Scanner(tools, quotations := Quotations(history), untagged=untagged)
    scanner.finish(text, cut_off=reply.cut_off)
    notes = (BESIDE_PROSE,) if scanner.has_other_text else ()
    # Beside calls in the provider's own field, those in the text are an echo or a draft.
    found = reply.calls or [replace(call, repairs=(*call.repairs, *notes)) for call in scanner.calls]
    calls: list[RawCall] = []
    for position, call in enumerate(found, 1):
        if reply.cut_off and position == len(found) and not call.whole:
            calls.append(resolve_name(call, tools))
        else:
            calls += normalize_call(replace(call, whole=True) if reply.cut_off else call, tools)
    prose = scanner.prose
    message = message if prose == text else _with_prose(message, prose, text)
    reply = replace(reply, message=message, calls=calls, written=reply.calls)
    may_ask = untagged and schemas and not (calls or reply.cut_off or reply.feedback or was_asked(history))
    if may_ask and shows_call(prose or scanner.open_thought, tools, quotations):
        marked = message.model_copy(update={"response_metadata": message.response_metadata | {UNCLEAR: True}})
        return replace(reply, message=marked, feedback=render("feedback/unclear_call"))
    return reply


def _with_prose(message: AIMessage, prose: str, text: str) -> AIMessage:
    """Return the message with only the prose of its text. Other blocks, such as reasoning, stay."""
    content: Any = prose
    if isinstance(message.content, list):
        content = []
        for block in message.content:
            if isinstance(block, dict) and block.get("type") != "text":
                content.append(block)
            elif prose:
                # OpenAI's Responses tie the reasoning before a message to its id.
                ties = {key: block[key] for key in ("id", "phase") if isinstance(block, dict) and key in block}
                content.append({"type": "text", "text": prose, **ties})
                prose = ""
    metadata = {"raw_text": text} | message.response_metadata
    return message.model_copy(update={"content": content, "response_metadata": metadata})
