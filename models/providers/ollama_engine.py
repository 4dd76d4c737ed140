"""Runs a guided model on Ollama, through raw prompts and the odds of each token."""

import json
import threading
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, suppress
from typing import Any

import ollama
from langchain_core.exceptions import ContextOverflowError

from handrail.models.providers import ollama_schemas
from handrail.models.providers.ollama_server import About, Part, streamed
from handrail.models.steering import markup
from handrail.models.steering.engine import Abandoned, Bound, Held, Piece, Refused
from handrail.models.steering.template import ChatTemplate

Pieces = Generator[Piece, None, None]

_SMALL = 2.5e9
_LEAST_CONTEXT = 1024
"""The worked examples alone take 600 tokens."""
_START, _END = "<|im_start|>", "<|im_end|>"
_CHATML = (
    "{% for m in ([] if messages[0].role == 'system' or not system else [{'role': 'system', 'content': system}]) "
    "+ messages %}{{ start + m.role + '\\n' + m.content + end + '\\n' }}{% endfor %}{{ start + 'assistant\\n' }}"
)
# A call repeats the names and values of its prompt, so the default penalty for repetition would spoil it.
_GREEDY = {"temperature": 0, "repeat_penalty": 1, "presence_penalty": 0, "frequency_penalty": 0}


def needs_guiding(about: About, context: int | None) -> bool:
    """A small ChatML model that calls tools in SmolLM2's way, or not at all. Any other is left to its own ways."""
    is_plain = {"vision", "thinking"}.isdisjoint(about.capabilities) and not (about.has_renderer or about.is_remote)
    fits = _START in about.template and (about.size or _SMALL) < _SMALL and (context or 0) >= _LEAST_CONTEXT
    return is_plain and fits and (drafts(about) or about.lacks("tools"))


def drafts(about: About) -> bool:
    return markup.OPEN in about.template


def template(about: About) -> ChatTemplate:
    return ChatTemplate(
        _CHATML, (_START, _END, "<|endoftext|>"), {"start": _START, "end": _END, "system": about.system}
    )


class OllamaEngine:
    def __init__(self, client: ollama.Client, body: Mapping[str, Any]) -> None:
        """`body` holds the model's name and the user's options."""
        self._client = client
        self._body = body
        self._tokens_per_character = 0.3

    def generate(self, prompt: str, bound: Bound, max_tokens: int, abandoned: threading.Event) -> Pieces:
        if isinstance(bound, Held):
            return self._held(prompt, bound, max_tokens, abandoned)
        if bound == "from letter":
            return self._from_letter(prompt, max_tokens, abandoned)
        if bound == "answer":
            return self._pieces(prompt, abandoned, {"num_predict": max_tokens}, logprobs=False, top_logprobs=0)
        stops = [markup.CLOSE, _START] if max_tokens > 1 else []  # the server holds back what may begin a stop
        return self._pieces(prompt, abandoned, _GREEDY | {"num_predict": max_tokens, "stop": stops})

    def _from_letter(self, prompt: str, max_tokens: int, abandoned: threading.Event) -> Pieces:
        first, *_ = self.generate(prompt, "anything", 1, abandoned)
        # A token that is only part of a character comes without its bytes.
        if not (letter := next((r for r in first.rivals if not r[:1].isascii() and "\ufffd" not in r), None)):
            raise Refused("No letter is among the likeliest tokens.")
        yield Piece(letter)
        yield from self.generate(prompt + letter, "anything", max_tokens, abandoned)

    def _held(self, prompt: str, bound: Held, max_tokens: int, abandoned: threading.Event) -> Pieces:
        form = ollama_schemas.for_grammar({} if bound.grip == "object" else bound.schema)
        text = ""
        with closing(self._pieces(prompt, abandoned, _GREEDY | {"num_predict": max_tokens}, format=form)) as pieces:
            for piece in pieces:
                text += piece.text
                yield piece
                with suppress(ValueError):  # after the object, the grammar would let it write blanks for ever
                    json.loads(text if "}" in piece.text else "", strict=False)
                    return

    def _pieces(self, prompt: str, abandoned: threading.Event, options: dict[str, Any], **more: Any) -> Pieces:
        body = {**self._body, "prompt": prompt, "raw": True, "logprobs": True, "top_logprobs": 20, **more}
        body["options"] = {**self._body["options"], **options}
        # The server counts only at the end, which a request that is stopped early never reaches.
        read = round(len(prompt) * self._tokens_per_character)
        try:
            with closing(streamed(self._client, "/api/generate", body)) as parts:
                for part in parts:
                    if abandoned.is_set():
                        raise Abandoned
                    yield from _tokens(part, read)
                    if part.get("done"):
                        read = part.get("prompt_eval_count") or read
                        self._tokens_per_character = read / len(prompt)
                        yield Piece(finish=part.get("done_reason") or "stop", read=read, tokens=0)
        except ollama.ResponseError as error:
            if "context length" in error.error:
                raise ContextOverflowError(error.error) from error
            if "format" in more and "in format" in error.error:
                raise Refused(error.error) from error
            raise


def _tokens(part: Part, read: int) -> Iterator[Piece]:
    """A part holds several tokens where the server waited for the rest of a character or of a stop."""
    text = part.get("response") or ""
    pieces = [
        Piece(
            odds["token"],
            read=read,
            doubt=-odds["logprob"],
            rivals={rival["token"]: -rival["logprob"] for rival in odds.get("top_logprobs") or ()},
        )
        for odds in part.get("logprobs") or ()
    ]
    if "".join(piece.text for piece in pieces) == text:
        yield from pieces
    else:
        yield Piece(text, read=read, doubt=sum(piece.doubt for piece in pieces), tokens=len(pieces) or 1)
