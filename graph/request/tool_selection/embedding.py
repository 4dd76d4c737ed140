"""Text embeddings, so that "100 euros in dollars" comes close to "convert a currency".

The token vectors are WordLlama's. setup.py copies them into this folder when the package is built.
"""

import json
import struct
from array import array
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from pathlib import Path

from handrail.base.vectors import Vector, normalize

_DIMENSIONS = 256
_ROW = struct.Struct(f"<{_DIMENSIONS}e")
_WORD_START, _MAX_TOKEN_CHARS = "▁", 16


def embed(words: Iterable[str]) -> Vector:
    """Return a unit vector for the words, or zeros if there are none."""
    rows = [row for word in words for row in _token_vectors(word)]
    return normalize([*map(sum, zip(*rows, strict=True))] or [0.0] * _DIMENSIONS)


@lru_cache(10_000)
def _token_vectors(word: str) -> tuple[Sequence[float], ...]:
    """Return arrays, which take an eighth of the memory of tuples."""
    return tuple(array("f", _ROW.unpack_from(_matrix(), row * _ROW.size)) for row in _tokenize(_WORD_START + word))


def _tokenize(rest: str) -> Iterator[int]:
    """Tokenize by greedy longest match, and skip unknown characters."""
    rows = _token_rows()
    while rest:
        size = next((size for size in range(min(len(rest), _MAX_TOKEN_CHARS), 0, -1) if rest[:size] in rows), 0)
        if size:
            yield rows[rest[:size]]
        rest = rest[size or 1 :]


@cache
def _token_rows() -> dict[str, int]:
    rows: dict[str, int] = json.loads(Path(__file__).with_name("token_vectors.json").read_bytes())
    return rows


@cache
def _matrix() -> bytes:
    return Path(__file__).with_name("token_vectors.bin").read_bytes()
