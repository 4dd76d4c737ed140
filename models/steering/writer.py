"""Has the model continue a prompt, freely or within bounds, and keeps the account of one reply."""

import re
import threading
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from operator import itemgetter

from handrail.models.steering.draft import Draft
from handrail.models.steering.engine import Bound, Engine, Held, Piece, Refused, Schema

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
        self.read: list[int] = []
        """The tokens of each of these prompts."""
        self.written = 0
        self.cut_off = False

    def text(self, prompt: str, bound: Bound = "answer") -> Generator[str, None, None]:
        with closing(self._pieces(prompt, bound)) as pieces:
            yield from (piece.text for piece in pieces)

    def line(self, prompt: str) -> Generator[str, None, None]:
        with closing(self._pieces(prompt, "anything")) as pieces:
            for piece in pieces:
                text, end, _ = piece.text.partition("\n")
                yield text
                if end:
                    return

    def rivals(self, prompt: str) -> dict[str, float]:
        """The likeliest next tokens with their doubts, the likeliest first."""
        first, *_ = self._pieces(prompt, "anything", 1)
        return dict(sorted(first.rivals.items(), key=itemgetter(1))) or {first.text: 0}

    def draft(self, prompt: str, begun: str, enough: Callable[[Draft], bool], bound: Bound = "anything") -> Draft:
        """Has the model go on with a reply of which `begun` stands, until it ends or there is `enough`."""
        kept = [Piece(begun)] if begun else []
        checked, most = len(begun), self.written + self._max_tokens
        while self.written < most:
            try:
                escape = self._until_escape(prompt, kept, checked, enough, bound)
            except Refused:
                if bound != "from letter":
                    raise
                kept.append(Piece("\\u"))
                checked, bound = checked + 2, "anything"
                continue
            if escape is None:
                return Draft(kept)
            kept, checked, bound = Draft(kept).before(escape), escape, "from letter"
        self.cut_off = True
        return Draft(kept)

    def held(self, prompt: str, begun: str, enough: Callable[[Draft], bool], schema: Schema) -> Draft:
        """The same from a call's arguments on, which keep to as much of the schema as the engine can hold."""
        for bound in (Held(schema, "limits"), Held(schema, "types")):
            with suppress(Refused):
                return self.draft(prompt, begun, enough, bound)
        return self.draft(prompt, begun, enough, Held(schema, "object"))

    def _until_escape(
        self, prompt: str, kept: list[Piece], checked: int, enough: Callable[[Draft], bool], bound: Bound
    ) -> int | None:
        """Adds to `kept`. Returns where an escape begins, if one does after `checked`."""
        text = Draft(kept).text
        with closing(self._pieces(prompt + text, bound)) as pieces:
            for piece in pieces:
                kept.append(piece)
                text += piece.text
                if escape := _UNICODE_ESCAPE.search(text, checked):
                    return escape.end() - 2
                # Nothing that is waited for ends in a word, and reading the draft anew for each would be slow.
                if (len(kept) == 1 or not piece.text.strip().isalnum()) and enough(Draft(kept)):
                    self.cut_off = False
                    break
        return None

    def _pieces(self, prompt: str, bound: Bound, most: int = 0) -> Generator[Piece, None, None]:
        self.transcript.append("")
        self.read.append(0)
        with closing(self._engine.generate(prompt, bound, most or self._max_tokens, self._abandoned)) as pieces:
            for piece in pieces:
                self.transcript[-1] += piece.text
                self.read[-1] = piece.read or self.read[-1]
                self.written += piece.tokens
                self.cut_off = piece.finish == "length"
                yield piece
