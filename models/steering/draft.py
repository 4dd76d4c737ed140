"""A list of calls as the model wrote it, with how sure it was of each part."""

import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

from handrail.models.steering.engine import Piece
from handrail.models.steering.markup import CLOSE, TAG

_HEAD = re.compile(r'[\s,}\[]*\{\s*"name":\s*"([^"\\]*)",\s*"arguments":')
_OPEN = re.compile(r"\s*\{")
_KEY = re.compile(r'\s*,?\s*("(?:[^"\\]|\\.)*")\s*:\s*')
_CLOSE = re.compile(r"\s*\}")
_OVER = re.compile(r"[\[}\s]+\]")
_DECODER = json.JSONDecoder(strict=False)


@dataclass(frozen=True)
class Argument:
    name: str
    value: Any
    doubt: float
    """Of the value."""
    hesitation: float
    """The doubt whether to write this argument at all."""
    span: tuple[int, int]
    """Where its value stands in the text."""

    @property
    def said(self) -> Any:
        """What a user would have said for it. A switch is asked for by its name."""
        return self.name.split("_")[-1] if self.value is True else self.value


@dataclass(frozen=True)
class Drafted:
    name: str
    doubt: float
    """Of the name."""
    arguments: tuple[Argument, ...]
    start: int
    """Where in the text its arguments begin."""
    end: int | None
    """Where their closing brace stands. None if they broke off."""

    @property
    def values(self) -> dict[str, Any]:
        return {argument.name: argument.value for argument in self.arguments}


class Turning(NamedTuple):
    """A token that the model might have written in another's place."""

    shortfall: float
    at: int
    taken: str
    rival: str


class Draft:
    def __init__(self, pieces: Sequence[Piece]) -> None:
        self.pieces = pieces
        self.text = "".join(piece.text for piece in pieces)
        self._starts = [0, *accumulate(len(piece.text) for piece in pieces)]

    @property
    def lead(self) -> float | None:
        """By how much the model preferred a call to words at its first token, as the logarithm of the odds."""
        rivals = self.pieces[0].rivals if self.pieces else {}
        if not rivals:
            return None
        unseen = math.exp(-max(rivals.values()))
        call, words = (
            sum(math.exp(-doubt) for text, doubt in rivals.items() if text.startswith("<") is is_call) or unseen
            for is_call in (True, False)
        )
        return math.log(call / words)

    @cached_property
    def calls(self) -> list[Drafted]:
        calls: list[Drafted] = []
        at: int | None = self.text.find("[")
        while at is not None and at >= 0 and (head := _HEAD.match(self.text, at)):
            read = list(self._arguments(head.end()))
            opened = _OPEN.match(self.text, head.end())
            closed = opened and _CLOSE.match(self.text, read[-1].span[1] if read else opened.end())
            at = closed.end() - 1 if closed else None
            doubt = self._doubt(head.start(1), head.end(1) + 1)
            calls.append(Drafted(head[1], doubt, tuple(read), head.end(), at))
        return calls

    @property
    def is_over(self) -> bool:
        """The list is closed. Within tags, more must follow: the engine may still end by itself, with its count."""
        last = self.calls[-1].end if self.calls else self.text.find("[")
        closed = _OVER.match(self.text, last) if last is not None and last >= 0 else None
        has_ended = closed and (closed.end() < len(self.text) or not self.text.startswith(TAG))
        return self.text.endswith(CLOSE) or bool(has_ended)

    def before(self, end: int) -> list[Piece]:
        placed = zip(self.pieces, self._starts, strict=False)
        return [replace(piece, text=piece.text[: end - start]) for piece, start in placed if start < end]

    def shortfall(self, at: int, wanted: Callable[[str], bool]) -> float:
        """How narrowly the model decided against going on otherwise from `at`, in a way that `wanted` accepts."""
        gaps = (
            doubt - piece.doubt
            for piece, start in zip(self.pieces, self._starts, strict=False)
            if start <= at + 2 and start + len(piece.text) >= at
            for rival, doubt in piece.rivals.items()
            if rival != piece.text
            and (other := self.text[:start] + rival).startswith(self.text[:at])
            and wanted(other[at:])
        )
        return min(gaps, default=math.inf)

    def turnings(self, start: int, end: int) -> Iterator[Turning]:
        for piece, at in zip(self.pieces, self._starts, strict=False):
            for rival, doubt in piece.rivals.items() if start <= at < end else ():
                if rival != piece.text:
                    yield Turning(doubt - piece.doubt, at, piece.text, rival)

    def _arguments(self, start: int) -> Iterator[Argument]:
        opened = _OPEN.match(self.text, start)
        at = opened.end() if opened else len(self.text)
        while key := _KEY.match(self.text, at):
            try:
                name = _DECODER.decode(key[1])
                value, at = _DECODER.raw_decode(self.text, key.end())
            except (ValueError, RecursionError):
                return
            if at == len(self.text):  # a number may have more digits to come
                return
            doubts = self._doubt(key.end() - 1, at), self._doubt(key.start() - 1, key.end() - 1)
            yield Argument(name, value, *doubts, (key.end(), at))

    def _doubt(self, start: int, end: int) -> float:
        return sum(piece.doubt for piece, at in zip(self.pieces, self._starts, strict=False) if start <= at < end)
