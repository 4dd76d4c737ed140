"""Finds the rows of a result that fit a request as well as the row that a model has picked.

A small model takes the first row that fits, whether the request means all of them or one that only the user can name.
"""

import json
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from handrail.base.as_json import named_leaves
from handrail.models.steering.conversation import Call

_WORD = re.compile(r"\w+")


def passed_over(result: str, request: str, writes: Sequence[Call]) -> list[Any]:
    """Return the rows that have all the request's words that a named row has, unless `writes` name them all."""
    rows = _rows(result)
    values = list(map(_values, rows))
    counts = Counter(value for each in values for value in each)
    keys = {value for call in writes for value in _values(call.arguments) if counts[value] == 1}
    asked = set(_WORD.findall(request.casefold()))
    words = [asked.intersection(_WORD.findall(" ".join(each))) for each in values]
    picked = {frozenset(shared) for shared, each in zip(words, values, strict=True) if shared and each & keys}
    fitting = [index for index, shared in enumerate(words) if any(shared >= other for other in picked)]
    return [] if all(values[index] & keys for index in fitting) else [rows[index] for index in fitting]


def _values(data: Any) -> set[str]:
    return {str(leaf).casefold() for _, leaf in named_leaves(data)}


def _rows(result: str) -> list[Any]:
    """Of JSON that is a list of objects, or an object of objects, whose keys then name the rows."""
    data = None
    with suppress(ValueError, RecursionError):
        data = json.loads(result)
    if isinstance(data, dict):
        return [[key, row] for key, row in data.items() if isinstance(row, dict)]
    return [row for row in data if isinstance(row, dict)] if isinstance(data, list) else []
