"""Runs a model in mistral.rs, inside the worker, and works around the library's prompt cache.

On a CPU the library caches every request that ends, each in a full copy of up to some 300 MB, and never frees one:
`prefix_cache_n` bounds only what is on a GPU. So a request with a grammar is dropped before it ends, and a prompt that
is worth its memory is cached by a request of its own.
"""

import json
from collections.abc import Generator
from contextlib import suppress
from os.path import commonprefix
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil

from handrail.models.local import resources

Reply = dict[str, Any]

_UNCACHED_TAIL = 24
"""Characters at the end of a prompt that stay out of the cache. They have to span several tokens."""
_MIN_CACHED_CHARS = 400
"""A prompt with less new text is not cached. Reading that again costs less than the restart that it would hasten."""
_MIN_GROWTH, _MAX_GROWTH = 1e9, 5e9


class CacheFull(Exception):
    """Only a new process frees the prompt cache, and starting one is now quicker than going on."""


class Runner:
    def __init__(self, scratch: Path, folder: str, read: list[str] | None = None, write: str | None = None) -> None:
        """Load the weights in `folder`. `read` and `write` name files of quantised weights."""
        import mistralrs

        self._library: Any = mistralrs  # its stubs declare the variants of `Which` as unrelated classes
        # 32-bit activations are the fast ones on a CPU; the weights have 8 bits either way.
        precision = self._library.ModelDType.F32 if read else self._library.ModelDType.Auto
        with TemporaryDirectory(dir=scratch) as temporary:
            # Prompts arrive rendered, since the library's own rendering cannot begin the model's reply for it.
            verbatim = Path(temporary, "verbatim.jinja")
            verbatim.write_text("{{ messages[0]['content'] }}")
            self._runner = self._library.Runner(
                self._library.Which.Plain(model_id=folder, from_uqff=read, write_uqff=write, dtype=precision),
                in_situ_quant=None if read else "Q8_0",
                jinja_explicit=str(verbatim),
                token_source="none",
            )
        self._memory_at_start = psutil.Process().memory_info().rss
        self._cached = [""]
        self._read_while_full = 0
        self._answers: dict[int, list[Reply]] = {}

    def generate(self, prompt: str, grammar: str | None, max_tokens: int) -> Generator[Reply]:
        """Continue `prompt`, a token at a time. Closing the iterator stops the model."""
        known = max(len(commonprefix([prompt, text])) for text in self._cached)  # noqa: RUF071 (not paths)
        request = hash((prompt, grammar, max_tokens))
        # The library reads a prompt that is cached to its last token again from its first. That happens to a request
        # which is made twice, and at temperature 0 its answer is known.
        if known == len(prompt) and request in self._answers:
            yield from self._answers[request]
            return
        tokens = len(self._runner.tokenize_text(prompt, False, None))
        if tokens >= (context := self._runner.max_sequence_length()):
            yield {"input_tokens": tokens, "context": context}
            return
        if self._is_full():
            self._read_while_full += len(prompt) - known
            if not grammar or self._read_while_full > known:
                raise CacheFull
        elif grammar and len(prompt) - known > _MIN_CACHED_CHARS:
            list(self._send(prompt[:-_UNCACHED_TAIL], max_tokens=1))
            self._cached.append(prompt[:-_UNCACHED_TAIL])

        options = {"grammar": grammar, "grammar_type": "lark", "ignore_eos": True} if grammar else {}
        answer: list[Reply] = []
        for chunk in self._send(prompt, **options):
            text, finish = chunk.choices[0].delta.content or "", chunk.choices[0].finish_reason
            answer.append(piece := {"text": text, "finish": finish, "input_tokens": tokens})
            if finish:
                self._cached.append(prompt)
            elif grammar and "}" in text and _is_json("".join(each["text"] for each in answer)):
                piece["finish"] = "stop"
            elif len(answer) >= max_tokens:
                piece["finish"] = "length"
            if piece["finish"]:
                self._answers[request] = answer
                break
            yield piece
        yield from answer[-1:]

    def _is_full(self) -> bool:
        grown = psutil.Process().memory_info().rss - self._memory_at_start
        return grown > max(_MIN_GROWTH, min(_MAX_GROWTH, resources.free_memory()))

    def _send(self, text: str, **options: Any) -> Any:
        messages = [{"role": "user", "content": text}]
        request = self._library.ChatCompletionRequest(
            messages=messages, model="default", stream=True, temperature=0, **options
        )
        return self._runner.send_chat_completion_request(request)


def _is_json(text: str) -> bool:
    """Whether the text begins with a whole JSON value."""
    with suppress(ValueError):
        json.JSONDecoder(strict=False).raw_decode(text.lstrip())
        return True
    return False
