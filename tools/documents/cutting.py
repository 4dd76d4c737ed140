"""Cuts text into pieces, where a reader would."""

from collections.abc import Iterator

_BREAKS = (("\n\n",), ("\n",), (". ", "? ", "! ", "。"), (" ", "\t", ","))


def pieces(text: str, most: int) -> Iterator[str]:
    """They add up to the text. Each ends at the strongest break in its second half."""
    start = 0
    while len(text) - start > most:
        end = _last_break(text, start + most // 2, start + most)
        yield text[start:end]
        start = end
    yield text[start:]


def _last_break(text: str, start: int, end: int) -> int:
    for marks in _BREAKS:
        if found := [at + len(mark) for mark in marks if (at := text.rfind(mark, start, end)) >= 0]:
            return max(found)
    return end
