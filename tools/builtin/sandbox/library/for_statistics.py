"""`statistics`, with the functions that Monty's lacks."""

import math
from collections import namedtuple
from statistics import *  # noqa: F403
from typing import Any

LinearRegression = namedtuple("LinearRegression", ["slope", "intercept"])


def _products(x: Any, y: Any) -> float:
    if len(x) != len(y) or len(x) < 2:
        raise ValueError("two lists of the same length, at least 2, are needed")
    mean_x, mean_y = math.fsum(x) / len(x), math.fsum(y) / len(y)
    return math.fsum((a - mean_x) * (b - mean_y) for a, b in zip(x, y, strict=True))


def covariance(x: Any, y: Any) -> float:  # type: ignore[no-redef]
    return _products(x, y) / (len(x) - 1)


def correlation(x: Any, y: Any) -> float:  # type: ignore[no-redef]
    return _products(x, y) / math.sqrt(_products(x, x) * _products(y, y))


def linear_regression(x: Any, y: Any) -> LinearRegression:  # type: ignore[no-redef]
    slope = _products(x, y) / _products(x, x)
    return LinearRegression(slope, (math.fsum(y) - slope * math.fsum(x)) / len(x))


def geometric_mean(data: Any) -> float:  # type: ignore[no-redef]
    logs = [math.log(value) for value in data]
    return math.exp(math.fsum(logs) / len(logs))
