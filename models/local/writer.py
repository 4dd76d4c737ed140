"""Has the model continue a prompt, freely or within bounds, and keeps the account of one reply."""

import threading
from collections.abc import Generator, Sequence
from contextlib import closing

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

    def choice(self, prompt: str, options: Sequence[str], favour: tuple[str, float]) -> str:
        """The option with which the model goes on. `favour` names one whose odds count so many times."""
        favoured, weight = favour
        token = favoured.rstrip()
        distinct = sum(option.startswith(token) for option in options) == 1
        with closing(self._pieces(prompt, grammar.one_of(options))) as pieces:
            for index, piece in enumerate(pieces):
                if index == 0 and distinct and weight * piece.odds.get(token, 0) > max(piece.odds.values(), default=1):
                    return favoured
                text = self.transcript[-1].lstrip()
                possible = [o for o in options if o.lstrip().startswith(text) or text.startswith(o.lstrip())]
                if len(possible) == 1:
                    return possible[0]
        return favoured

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
