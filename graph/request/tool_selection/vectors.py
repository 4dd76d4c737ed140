"""Text embeddings, so that "100 euros in dollars" comes close to "convert a currency".

The token vectors are read from WordLlama's package. Importing it would configure the logging of the user's program.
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

_WORD_START, _MAX_TOKEN_CHARS = "▁", 16


def embed(words: Iterable[str]) -> Vector:
    """Return a unit vector for the words, or zeros if there are none."""
    rows = [row for word in words for row in _token_ids(word)]
    return normalize(_load_embeddings()[1][rows].sum(axis=0, dtype=np.float32))


def normalize(vectors: Vector) -> Vector:
    scaled: Vector = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-6)
    return scaled


@lru_cache(20_000)
def _token_ids(word: str) -> tuple[int, ...]:
    return tuple(_tokenize(_WORD_START + word))


def _tokenize(rest: str) -> Iterator[int]:
    """Tokenize by greedy longest match, and skip unknown characters."""
    rows = _load_embeddings()[0]
    while rest:
        size = next((size for size in range(min(len(rest), _MAX_TOKEN_CHARS), 0, -1) if rest[:size] in rows), 0)
        if size:
            yield rows[rest[:size]]
        rest = rest[size or 1 :]


@cache
def _load_embeddings() -> tuple[dict[str, int], NDArray[np.float16]]:
    package = distribution("wordllama")
    pieces = package.locate_file("wordllama/tokenizers/l2_supercat_tokenizer_config.json")
    weights = load_file(str(package.locate_file("wordllama/weights/l2_supercat_256.safetensors")))
    return json.loads(Path(str(pieces)).read_bytes())["model"]["vocab"], weights["embedding.weight"]
