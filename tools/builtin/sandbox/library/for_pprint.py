"""`pprint`, on one line, which costs a model fewer tokens."""

from typing import Any


def pprint(value: Any, **layout: Any) -> None:
    print(repr(value))  # noqa: T201
