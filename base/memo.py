"""Caches a value for as long as an object lives, so that a step of a long thread works on its new messages only."""

import weakref
from collections.abc import Iterable


class _Watch(weakref.ref[object]):
    """One object for each entry. A closure takes six, and a long thread's would set off a full garbage collection."""

    __slots__ = ("identity",)
    identity: int


class Memo[T]:
    """A weak dictionary keyed by identity. Messages cannot be hashed, so `WeakKeyDictionary` will not do."""

    def __init__(self) -> None:
        values: dict[int, T] = {}
        watches: dict[int, _Watch] = {}

        def forget(watch: _Watch) -> None:
            values.pop(watch.identity, None)
            watches.pop(watch.identity, None)

        self._values, self._watches, self._forget = values, watches, forget

    def get(self, key: object) -> T | None:
        return self._values.get(id(key))

    def get_each(self, keys: Iterable[object]) -> list[T | None]:
        return list(map(self._values.get, map(id, keys)))

    def put(self, key: object, value: T) -> T:
        if (identity := id(key)) not in self._watches:
            watch = self._watches[identity] = _Watch(key, self._forget)
            watch.identity = identity
        self._values[identity] = value
        return value
