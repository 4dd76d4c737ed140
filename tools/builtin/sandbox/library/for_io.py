"""`io.StringIO`, to read a text from its start or to collect one."""

from typing import Any


class StringIO:
    def __init__(self, initial_value: str = "", newline: Any = None) -> None:
        self._parts, self._position = [initial_value], 0
        self._length = len(initial_value)

    def getvalue(self) -> str:
        if len(self._parts) > 1:
            self._parts = ["".join(self._parts)]
        return self._parts[0]

    def write(self, text: str) -> int:
        if self._position != self._length:
            raise NotImplementedError("This StringIO writes only at its end")
        self._parts.append(text)
        self._position = self._length = self._length + len(text)
        return len(text)

    def seek(self, position: int) -> int:
        self._position = position
        return position

    def read(self, size: int = -1) -> str:
        text = self.getvalue()[self._position : None if size < 0 else self._position + size]
        self._position += len(text)
        return text

    def readline(self) -> str:
        end = self.getvalue().find("\n", self._position)
        return self.read(-1 if end < 0 else end + 1 - self._position)

    def readlines(self) -> list[str]:
        *lines, last = self.read().split("\n")
        return [line + "\n" for line in lines] + ([last] if last else [])

    def __iter__(self) -> "StringIO":
        return self

    def __next__(self) -> str:
        if line := self.readline():
            return line
        raise StopIteration

    def __enter__(self) -> "StringIO":
        return self

    def __exit__(self, *error: Any) -> None:
        pass
