"""Arithmetic on embeddings with the standard library, since NumPy would be a sixth of the install."""

import math
import struct
from collections.abc import Sequence

Vector = tuple[float, ...]


def normalize(values: Sequence[float]) -> Vector:
    """Scale a vector to length 1. One that holds only rounding errors becomes zeros."""
    length = math.hypot(*values)
    return (0.0,) * len(values) if length < 1e-9 else tuple([value / length for value in values])


def cosine(first: Vector, second: Vector) -> float:
    """Return the cosine similarity of two normalized vectors, to single precision.

    It follows from their distance, which `math` computes several times as fast as a sum of products.
    """
    return round(1 - math.dist(first, second) ** 2 / 2, 6) if any(first) and any(second) else 0.0


def to_bytes(vector: Vector) -> bytes:
    return struct.pack(f"{len(vector)}f", *vector)


def from_bytes(data: bytes) -> Vector:
    return struct.unpack(f"{len(data) // 4}f", data)
