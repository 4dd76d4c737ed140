"""Runs a steered model on Ollama."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

import ollama
from langchain_core.exceptions import ContextOverflowError

from handrail.base.schema.walk import Schema
from handrail.models.providers.ollama_server import About, streamed
from handrail.models.steering.chat import should_steer
from handrail.models.steering.engine import Abandoned, Piece, Pieces, Turn

# A call repeats the names and values of its prompt, so the default penalty for repetition would spoil it.
_GREEDY = {"temperature": 0, "repeat_penalty": 1, "presence_penalty": 0, "frequency_penalty": 0}


def needs_steering(about: About, context: int | None) -> bool:
    """A model that thinks, sees or has its own renderer would lose that, so its size alone does not decide."""
    is_plain = {"vision", "thinking"}.isdisjoint(about.capabilities) and not (about.has_renderer or about.is_remote)
    return should_steer(about.size if is_plain else None, context)


class OllamaEngine:
    def __init__(self, client: ollama.Client, body: Mapping[str, Any]) -> None:
        """`body` holds the model's name and the user's options."""
        self._client = client
        self._body = body

    def generate(
        self, turns: Sequence[Turn], schema: Schema | None, max_tokens: int, abandoned: threading.Event
    ) -> Pieces:
        options = {**self._body["options"], **(_GREEDY if schema else {}), "num_predict": max_tokens}
        body = {**self._body, "messages": [turn._asdict() for turn in turns], "options": options, "format": schema}
        body["think"] = False
        # The server counts only at the end, which a request that is stopped early never reaches.
        estimate = sum(len(turn.content) for turn in turns) * 3 // 10
        try:
            with closing(streamed(self._client, "/api/chat", body)) as parts:
                for part in parts:
                    if abandoned.is_set():
                        raise Abandoned
                    text = part.get("message", {}).get("content") or ""
                    yield Piece(text, part.get("done_reason"), part.get("prompt_eval_count") or estimate)
        except ollama.ResponseError as error:
            if "context length" in error.error:
                raise ContextOverflowError(error.error) from error
            raise
