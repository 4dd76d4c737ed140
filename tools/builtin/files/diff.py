"""A complete unified diff, in linear time."""

import re
from collections.abc import Iterator, Sequence
from difflib import Match, SequenceMatcher

_MAX_COMPARED_LINES = 1_000
"""difflib can take cubic time, so a longer changed stretch is shown as removed and added whole."""


def diff(old: str, new: str) -> str:
    before, after = _lines(old), _lines(new)
    shown = []
    for hunk in _Matcher(before, after).get_grouped_opcodes():
        shown.append(f"@@ -{_span(hunk[0][1], hunk[-1][2])} +{_span(hunk[0][3], hunk[-1][4])} @@")
        for kind, old_start, old_end, new_start, new_end in hunk:
            shown += _prefixed(" " if kind == "equal" else "-", before[old_start:old_end])
            if kind != "equal":
                shown += _prefixed("+", after[new_start:new_end])
    return "\n".join(shown)


class _Matcher(SequenceMatcher[str]):
    """Compares only what lies between the common start and the common end."""

    def __init__(self, before: list[str], after: list[str]) -> None:
        super().__init__(None, before, after)
        head = common_prefix_length(before, after)
        tail = common_prefix_length(before[head:][::-1], after[head:][::-1])
        old, new = before[head : len(before) - tail], after[head : len(after) - tail]
        short = max(len(old), len(new)) <= _MAX_COMPARED_LINES
        inner = SequenceMatcher(None, old, new).get_matching_blocks()[:-1] if short else []
        self._blocks = [
            Match(0, 0, head),
            *(Match(a + head, b + head, size) for a, b, size in inner),
            Match(len(before) - tail, len(after) - tail, tail),
        ]

    def get_matching_blocks(self) -> list[Match]:
        return self._blocks


def common_prefix_length(left: Sequence[str], right: Sequence[str]) -> int:
    pairs = enumerate(zip(left, right, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(left), len(right)))


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)  # `splitlines` also splits at form feeds and the like


def _span(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"


def _prefixed(sign: str, lines: list[str]) -> Iterator[str]:
    for line in lines:
        yield sign + line.removesuffix("\n").replace("\r", "␍")
        if not line.endswith("\n"):
            yield "\\ No newline at end of file"
