"""Remembers something about an object for as long as the object lives."""

import weakref
from typing import Generic, TypeVar

T = TypeVar("T")


class Memo(Generic[T]):
    """A weak dictionary keyed by identity. Messages cannot be hashed, so `WeakKeyDictionary` will not do."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[T, object]] = {}

    def get(self, key: object) -> T | None:
        entry = self._entries.get(id(key))
        return entry[0] if entry else None

    def put(self, key: object, value: T) -> T:
        entries, identity = self._entries, id(key)
        entries[identity] = (value, weakref.ref(key, lambda _: entries.pop(identity, None)))
        return value
