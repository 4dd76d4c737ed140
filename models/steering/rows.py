"""Finds the rows of a result that fit a request as well as the row that a model has picked.

A small model takes the first row that fits, whether the request means all of them or one that only the user can name.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from handrail.models.steering.conversation import Call

_WORD = re.compile(r"\w+")


def passed_over(result: str, request: str, writes: Sequence[Call]) -> list[Any]:
    """Return each row that no write names, though it has all the request's words that a named row has."""
    rows = _rows(result)
    values = [{str(leaf).casefold() for _, leaf in leaves(row)} for row in rows]
    counts = Counter(value for each in values for value in each)
    keys = {key for call in writes for _, leaf in leaves(call.arguments) if counts[key := str(leaf).casefold()] == 1}
    asked = set(_WORD.findall(request.casefold()))
    words = [asked.intersection(_WORD.findall(" ".join(each))) for each in values]
    picked = {frozenset(shared) for shared, each in zip(words, values, strict=True) if shared and each & keys}
    return [
        row
        for row, shared, each in zip(rows, words, values, strict=True)
        if not each & keys and any(shared >= other for other in picked)
    ]


def _rows(result: str) -> list[Any]:
    """Of JSON that is a list of objects, or an object of objects, whose keys then name the rows."""
    data = None
    with suppress(ValueError, RecursionError):
        data = json.loads(result)
    if isinstance(data, dict):
        return [[key, row] for key, row in data.items() if isinstance(row, dict)]
    return [row for row in data if isinstance(row, dict)] if isinstance(data, list) else []


def leaves(value: Any, key: str = "") -> Iterator[tuple[str, str | int]]:
    """Yield each string and integer of JSON data, with the nearest key above it."""
    if isinstance(value, dict | list):
        for name, part in value.items() if isinstance(value, dict) else ((key, each) for each in value):
            yield from leaves(part, name)
    elif type(value) in (str, int):
        yield key, value
