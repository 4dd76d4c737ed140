"""A cache that drops its least recently stored values."""

from handrail.base.forks import Lock


class Lru[T]:
    """Thread-safe. The sizes of its values add up to at most `limit`."""

    def __init__(self, limit: int) -> None:
        self._room, self._lock = limit, Lock()
        self._entries: dict[str, tuple[T, int]] = {}

    def get(self, key: str) -> T | None:
        entry = self._entries.get(key)
        return entry[0] if entry else None

    def put(self, key: str, value: T, size: int = 1) -> None:
        with self._lock:
            self._room += self._entries.pop(key, (None, 0))[1] - size
            self._entries[key] = value, size
            while self._room < 0:
                self._room += self._entries.pop(next(iter(self._entries)))[1]

    def drop(self, key: str) -> None:
        with self._lock:
            self._room += self._entries.pop(key, (None, 0))[1]
