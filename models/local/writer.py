"""Has the model continue a prompt, freely or within bounds, and keeps the account of one reply."""

import re
import threading
from collections.abc import Generator, Sequence
from contextlib import closing
from os.path import commonprefix

from handrail.base.errors import ModelUnavailable
from handrail.models.local import grammar, markup
from handrail.models.local.engine import Engine, Piece, Refused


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

    def choice(self, prompt: str, options: Sequence[str]) -> str:
        """The option with which the model goes on. None of them may begin with another."""
        # The model knows `"}}]` and `"}},` as different tokens, so it has to write a run of marks as a whole.
        shared = commonprefix(options)
        given = re.sub(r"\W+$", "", shared)
        rests = {option.removeprefix(given): option for option in options}
        with closing(self._pieces(prompt + given, grammar.one_of(rests))) as pieces:
            for _ in pieces:
                text = self.transcript[-1]
                possible = [option for rest, option in rests.items() if rest[: len(text)] == text[: len(rest)]]
                if len(possible) == 1:
                    return possible[0]
        return options[-1]

    def arguments(self, prompt: str, grammars: Sequence[str]) -> tuple[str, bool | None]:
        """The arguments' text, and whether the model wants to make another call: None if it was cut off."""
        try:
            with closing(self._pieces(prompt, grammars[0])) as pieces:
                for piece in pieces:
                    if {",", "]"} & set(piece.text) and (done := markup.finished_arguments(self.transcript[-1])):
                        self.cut_off = False
                        return done
        except Refused:
            if len(grammars) == 1:
                raise
            return self.arguments(prompt, grammars[1:])
        self.cut_off = True
        return self.transcript[-1].lstrip(), None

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
