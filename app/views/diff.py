"""The difference between two texts, word by word."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby, takewhile
from typing import Literal, NamedTuple

_LINES, _WORDS = re.compile(r"[^\n]*\n|[^\n]+"), re.compile(r"\w+(?:[.,]\w+)*|.", re.DOTALL)
_MAX_PAIRS = 25_000_000
"""`difflib` can take time for each pair of an old and a new part. Past this, a passage counts as replaced whole."""
_CONTEXT = 80
"""Unchanged characters that stay visible on each side of a change."""


class Span(NamedTuple):
    kind: Literal["same", "removed", "added", "skipped"]
    text: str


def difference(before: str, after: str) -> list[Span]:
    """Split both texts into spans. Unchanged text that is far from any change is `skipped`."""
    spans = (span for span in _compare(before, after, (_LINES, _WORDS)) if span.text)
    joined = [Span(kind, "".join(s.text for s in group)) for kind, group in groupby(spans, lambda span: span.kind)]
    return [part for i, span in enumerate(joined) for part in _shorten(span, first=i == 0, last=i == len(joined) - 1)]


def _compare(before: str, after: str, splitters: Sequence[re.Pattern[str]]) -> Iterator[Span]:
    """Compare the parts that the first pattern finds, and what has changed among them by the next pattern."""
    if not (splitters and before and after):
        yield from (Span("removed", before), Span("added", after))
        return
    old, new = splitters[0].findall(before), splitters[0].findall(after)
    head = _common_start(old, new)
    tail = _common_start(old[len(head) :][::-1], new[len(head) :][::-1])[::-1]
    old, new = old[len(head) : len(old) - len(tail)], new[len(head) : len(new) - len(tail)]
    yield Span("same", "".join(head))
    if len(old) * len(new) > _MAX_PAIRS:
        yield from _compare("".join(old), "".join(new), ())
    else:
        for tag, i, j, k, m in SequenceMatcher(None, old, new).get_opcodes():
            was, now = "".join(old[i:j]), "".join(new[k:m])
            yield from [Span("same", was)] if tag == "equal" else _compare(was, now, splitters[1:])
    yield Span("same", "".join(tail))


def _common_start(old: list[str], new: list[str]) -> list[str]:
    return [part for part, _ in takewhile(lambda pair: pair[0] == pair[1], zip(old, new, strict=False))]


def _shorten(span: Span, *, first: bool, last: bool) -> list[Span]:
    start, end = 0 if first else _CONTEXT, len(span.text) - (0 if last else _CONTEXT)
    if span.kind != "same" or end - start < _CONTEXT:
        return [span]
    return [Span("same", span.text[:start]), Span("skipped", span.text[start:end]), Span("same", span.text[end:])]
