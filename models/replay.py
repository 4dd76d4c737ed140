"""Decides how much of its earlier replies a model is sent.

A model gets its own reasoning and signatures back. But Claude refuses them once the prompt, the tools or an earlier
message have changed, and Gemini refuses a call that comes without its signature. After such a refusal, all
replies so far are sent in a simpler form. The next reply notes that, so that later requests begin the same way and
the reasoning from then on stays valid.
"""

from collections.abc import Sequence
from typing import Any, Literal

from langchain_core.messages import AnyMessage

from handrail.base.memo import Memo
from handrail.models import portable, prompted

Fallback = Literal["plain", "prose"]
"""`plain` keeps only the text and the calls. `prose` also writes the calls and their results out as text."""
FALLBACK_NOTE = "earlier_replies"
"""The note on a reply that says under which `Fallback` it was asked for."""


class Replay:
    def __init__(self, model: str) -> None:
        self._model = _identity(model)
        self._neutral: Memo[AnyMessage] = Memo()

    def of(self, history: Sequence[AnyMessage], fallback: Fallback | None) -> list[AnyMessage]:
        """Return the history as this model is sent it. `fallback` applies to all of it."""
        messages = list(history)
        plain, prose_until = fallback is not None, len(messages) if fallback == "prose" else 0
        for index in reversed(range(len(messages))):
            if (message := messages[index]).type != "ai":
                continue
            notes = _notes(message)
            if not portable.is_neutral(message) and (plain or not self._is_own(notes)):
                messages[index] = self._neutral.get(message) or self._neutral.put(message, portable.neutral(message))
            if FALLBACK_NOTE in notes and self._is_own(notes):
                plain = True
                if notes[FALLBACK_NOTE] == "prose":
                    prose_until = max(prose_until, index)
        if prose_until:
            messages[:prose_until] = prompted.in_prose(portable.with_images_after_results(messages[:prose_until]), [])
        return messages

    def _is_own(self, notes: dict[str, Any]) -> bool:
        return _identity(notes.get("model", "")) == self._model


def _notes(message: AnyMessage) -> dict[str, Any]:
    notes: dict[str, Any] = message.response_metadata.get("handrail", {})
    return notes


def _identity(name: str) -> str:
    """`openai:NAME` and the user's own `ChatOpenAI:NAME` are one model."""
    kind, _, model = name.partition(":")
    return f"{kind.lower().removeprefix('chat')}:{model}"
