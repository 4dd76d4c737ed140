"""Caches a value for as long as an object lives, so that a step of a long thread works on its new messages only."""

import weakref
from collections.abc import Iterable
from typing import Generic, TypeVar

T = TypeVar("T")


class Memo(Generic[T]):
    """A weak dictionary keyed by identity. Messages cannot be hashed, so `WeakKeyDictionary` will not do."""

    def __init__(self) -> None:
        self._values: dict[int, T] = {}
        self._watches: dict[int, object] = {}

    def get(self, key: object) -> T | None:
        return self._values.get(id(key))

    def get_each(self, keys: Iterable[object]) -> list[T | None]:
        return list(map(self._values.get, map(id, keys)))

    def put(self, key: object, value: T) -> T:
        values, watches, identity = self._values, self._watches, id(key)
        watches[identity] = weakref.ref(key, lambda _: (values.pop(identity, None), watches.pop(identity, None)))
        values[identity] = value
        return value
