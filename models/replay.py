"""Decides how much of its earlier replies a model is sent.

A model gets its own reasoning and signatures back. But Claude refuses them once the prompt, the tools or an earlier
message have changed, and Gemini refuses a call that comes without its signature. After such a refusal, all
replies so far are sent in a simpler form. The next reply notes that, so that later requests begin the same way and
the reasoning from then on stays valid.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Final, Literal

from langchain_core.messages import AnyMessage

from handrail.base.notes import notes_on
from handrail.models import portable, prompted

Fallback = Literal["plain", "prose"]
"""`plain` keeps only the text and the calls. `prose` also writes the calls and their results out as text."""
FALLBACK_NOTE: Final = "earlier_replies"
"""The note on a reply that says under which `Fallback` it was asked for."""


def history_for(model: str, history: Sequence[AnyMessage], fallback: Fallback | None) -> list[AnyMessage]:
    """Return the history as this model is sent it. `fallback` applies to all of it."""
    messages, identity = list(history), _identity(model)
    plain, prose_until = fallback is not None, len(messages) if fallback == "prose" else 0
    for index in reversed(range(len(messages))):
        if (message := messages[index]).type != "ai":
            continue
        notes = notes_on(message)
        if not portable.is_neutral(message) and (plain or _identity(notes.get("model", "")) != identity):
            messages[index] = portable.neutral(message)
        if FALLBACK_NOTE in notes and _identity(notes.get("model", "")) == identity:
            plain = True
            if notes[FALLBACK_NOTE] == "prose":
                prose_until = max(prose_until, index)
    if prose_until:
        messages[:prose_until] = prompted.in_prose(portable.with_images_after_results(messages[:prose_until]), [])
    return messages


@lru_cache
def _identity(name: str) -> str:
    """`openai:NAME` and the user's own `ChatOpenAI:NAME` are one model."""
    kind, _, model = name.partition(":")
    return f"{kind.lower().removeprefix('chat')}:{model}"
