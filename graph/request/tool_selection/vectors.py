"""What a text is about, as a vector, so that "100 euros in dollars" comes close to "convert a currency".

The vectors of word pieces are WordLlama's, which come inside its package. The package itself is not imported: that
would set up the logging of the user's program.
"""

import json
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

Vector = NDArray[np.float32]

_START, _LONGEST_PIECE = "▁", 16


def vector_of(words: Iterable[str]) -> Vector:
    """Of length one, or all zeros for no words."""
    rows = [row for word in words for row in _rows(word)]
    return unit(_table()[1][rows].sum(axis=0, dtype=np.float32))


def unit(vectors: Vector) -> Vector:
    scaled: Vector = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-6)
    return scaled


@lru_cache(20_000)
def _rows(word: str) -> tuple[int, ...]:
    return tuple(_pieces(_START + word))


def _pieces(rest: str) -> Iterator[int]:
    """The longest piece first. A character that no piece holds is passed over."""
    rows = _table()[0]
    while rest:
        size = next((size for size in range(min(len(rest), _LONGEST_PIECE), 0, -1) if rest[:size] in rows), 0)
        if size:
            yield rows[rest[:size]]
        rest = rest[size or 1 :]


@cache
def _table() -> tuple[dict[str, int], NDArray[np.float16]]:
    package = distribution("wordllama")
    pieces = package.locate_file("wordllama/tokenizers/l2_supercat_tokenizer_config.json")
    weights = load_file(str(package.locate_file("wordllama/weights/l2_supercat_256.safetensors")))
    return json.loads(Path(str(pieces)).read_bytes())["model"]["vocab"], weights["embedding.weight"]
