"""Caches the trust of a history's messages, so that each is analysed once however many calls are checked."""

import operator
import weakref
from collections.abc import Mapping, Sequence

from langchain_core.messages import AnyMessage

from handrail.base.forks import Lock
from handrail.base.memo import Memo
from handrail.gate.taint.sources import EXPOSURES, Exposure, Source, SourceReader
from handrail.tools.definition.tool import AnyTool

_content = operator.attrgetter("content")


class HistoryIndex:
    """An append-only index. Another branch may have extended it, so each query takes the length of its history."""

    def __init__(self, tools: Mapping[str, AnyTool]) -> None:
        self.tools = tools
        self.lock = Lock()
        self.sources: list[Source] = []
        self._reader = SourceReader(tools)
        self._messages: list[weakref.ref[AnyMessage]] = []
        self._contents: list[object] = []
        self._typed: list[int] = []
        self._first: dict[Exposure, int] = {}

    def first(self, kind: Exposure, length: int) -> str | None:
        index = self._first.get(kind, length)
        return getattr(self.sources[index], kind) if index < length else None

    def typed(self, length: int) -> list[Source]:
        """Return the messages that the user typed, the latest first."""
        return [self.sources[index] for index in reversed(self._typed) if index < length]

    def extend(self, messages: Sequence[AnyMessage]) -> bool:
        """Add the new messages. Returns False if an earlier one has been replaced, removed or changed."""
        with self.lock:
            same = all(map(operator.is_, map(operator.call, self._messages), messages, strict=False))
            if not (same and all(map(operator.is_, self._contents, map(_content, messages), strict=False))):
                return False
            for index in range(len(self.sources), len(messages)):
                self._add(index, messages[index])
            return True

    def _add(self, index: int, message: AnyMessage) -> None:
        self.sources.append(source := self._reader.read(message))
        self._messages.append(weakref.ref(message))
        self._contents.append(message.content)
        if source.vouches == "typed":
            self._typed.append(index)
        for kind in EXPOSURES:
            if getattr(source, kind):
                self._first.setdefault(kind, index)


_indexes: Memo[HistoryIndex] = Memo()


def history_index(messages: Sequence[AnyMessage], tools: Mapping[str, AnyTool]) -> HistoryIndex:
    known = _indexes.get(messages[0]) if messages else None
    if known and known.tools is tools and known.extend(messages):
        return known
    fresh = HistoryIndex(tools)
    fresh.extend(messages)
    return _indexes.put(messages[0], fresh) if messages else fresh
