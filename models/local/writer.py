"""Has the model continue a prompt, freely or within bounds, and keeps the account of one reply."""

import re
import threading
from collections.abc import Generator, Sequence
from contextlib import closing

from handrail.base.errors import ModelUnavailable
from handrail.models.local import grammar, markup
from handrail.models.local.engine import Engine, Piece, Refused

# The model likes to spell "ä" as an escape, and gets the digits wrong. So it is taken back to that point and made
# to write the letter itself. A schema's grammar cannot start midway: the rest is left to the graph's validation.
_UNICODE_ESCAPE = re.compile(r"(?<!\\)(\\\\)*\\u")


class Writer:
    def __init__(self, engine: Engine, max_tokens: int, abandoned: threading.Event) -> None:
        self._engine = engine
        self._max_tokens = max_tokens
        self._abandoned = abandoned
        self.transcript: list[str] = []
        """What the model generated, one entry for each prompt that it continued."""
        self.read = 0
        """The tokens of the longest prompt. The others mostly repeat it."""
        self.written = 0
        self.cut_off = False

    def text(self, prompt: str) -> Generator[str, None, None]:
        with closing(self._pieces(prompt, None)) as pieces:
            yield from (piece.text for piece in pieces)

    def line(self, prompt: str) -> Generator[str, None, None]:
        with closing(self._pieces(prompt, grammar.ANYTHING)) as pieces:
            for piece in pieces:
                text, end, _ = piece.text.partition("\n")
                yield text
                if end:
                    return

    def goes_on_with(self, prompt: str, expected: str) -> bool:
        """Whether the model, left to itself, writes `expected` next."""
        with closing(self._pieces(prompt, grammar.ANYTHING)) as pieces:
            for _ in pieces:
                if not expected.startswith(self.transcript[-1]):
                    break
        return self.transcript[-1].startswith(expected)

    def choice(self, prompt: str, options: Sequence[str]) -> str:
        """The option with which the model goes on. None of them may begin with another."""
        with closing(self._pieces(prompt, grammar.one_of(options))) as pieces:
            for _ in pieces:
                text = self.transcript[-1].lstrip()
                possible = [o for o in options if o.lstrip().startswith(text) or text.startswith(o.lstrip())]
                if len(possible) == 1:
                    return possible[0]
        return options[-1]

    def arguments(self, prompt: str, grammars: Sequence[str]) -> tuple[str, bool | None]:
        """The arguments' text, and whether the model wants to make another call: None if it was cut off."""
        try:
            return self._arguments(prompt, grammars[0])
        except Refused:
            if len(grammars) == 1:
                raise
            return self.arguments(prompt, grammars[1:])

    def _arguments(self, prompt: str, form: str) -> tuple[str, bool | None]:
        kept = text = ""
        for _ in range(self._max_tokens):
            with closing(self._pieces(prompt + kept, form)) as pieces:
                for piece in pieces:
                    text = kept + self.transcript[-1]
                    if escape := _UNICODE_ESCAPE.search(text):
                        kept, form = " " + text[: escape.end() - 2].lstrip(), grammar.FROM_LETTER
                        break
                    if {",", "]"} & set(piece.text) and (done := markup.finished_arguments(text)):
                        self.cut_off = False
                        return done
                else:
                    break
        self.cut_off = True
        return text.lstrip(), None

    def _pieces(self, prompt: str, form: str | None) -> Generator[Piece, None, None]:
        self.transcript.append("")
        with closing(self._engine.generate(prompt, form, self._max_tokens, self._abandoned)) as pieces:
            for piece in pieces:
                if piece.finish == "overflow":
                    raise ModelUnavailable(
                        f"The conversation has {piece.read} tokens, and the embedded model holds {piece.context}. "
                        "Start a new thread, ask for less at once, or name a model with a longer context."
                    )
                self.transcript[-1] += piece.text
                self.read = max(self.read, piece.read)
                self.written += 1
                self.cut_off = piece.finish == "length"
                yield piece
