"""Finds text that looks like a call but is none by its structure. The model is asked about it once."""

import re
from collections.abc import Sequence

from langchain_core.messages import BaseMessage

from handrail.base.notes import origin_of
from handrail.base.schema.literals import Cursor
from handrail.models.parsing import envelopes
from handrail.models.parsing.calls import Toolset
from handrail.models.parsing.formats import Evidence
from handrail.models.parsing.markup import begins, read_markup
from handrail.models.parsing.quotations import Quotations

UNCLEAR = "unclear_call"
"""The key of `response_metadata` that marks a reply that the model is asked about."""

_START = re.compile(r"[<\[{✿]|(?<![\w.])[A-Za-z_][\w.-]{0,100}+(?=[(\[:=]|\s{0,8}[{<])")


def is_unclear(message: BaseMessage) -> bool:
    return bool(message.response_metadata.get(UNCLEAR))


def was_asked(history: Sequence[BaseMessage]) -> bool:
    """Whether the model has been asked since the last result or the user's last message."""
    for message in reversed(history):
        if is_unclear(message):
            return True
        if message.type != "ai" and (message.type != "human" or origin_of(message) != "handrail"):
            break
    return False


def shows_call(text: str, tools: Toolset, quotations: Quotations) -> bool:
    """Whether the text has something like a call. One from outside does not count: asking would invite it."""
    position = 0
    while start := _START.search(text, position):
        cursor, position = Cursor(text, start.start()), start.end()
        if begins(text, start.start(), tools):
            markup = read_markup(cursor, tools)
            plausible = markup.evidence > Evidence.WEAK or not markup.broken
            known = markup.evidence == Evidence.SURE or any(tools.resolve(call.name) for call in markup.calls)
            if markup.calls and plausible and known and not quotations.is_from_outside(markup.core):
                return True
            position = max(position, cursor.position)
    # JSON that names a tool, beside keys that no call has
    return any(
        tools.resolve(name[1]) and not quotations.is_from_outside(name[0]) for name in envelopes.NAME.finditer(text)
    )
