"""What is known of a history, worked out once for each message however many calls are judged by it."""

import operator
import weakref
from collections.abc import Mapping, Sequence

from langchain_core.messages import AnyMessage

from handrail.base.forks import Lock
from handrail.base.memo import Memo
from handrail.gate.taint.sources import EXPOSURES, Exposure, Source, SourceReader
from handrail.tools.definition.tool import AnyTool

_content = operator.attrgetter("content")


class Digest:
    """It only grows, and another branch may have taken it further. So each question says how far to look."""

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
        """The latest first."""
        return [self.sources[index] for index in reversed(self._typed) if index < length]

    def follow(self, messages: Sequence[AnyMessage]) -> bool:
        """Takes in the new messages. False if an earlier one has been replaced, removed or changed."""
        with self.lock:
            same = all(map(operator.is_, map(operator.call, self._messages), messages))
            if not (same and all(map(operator.is_, self._contents, map(_content, messages)))):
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


_digests: Memo[Digest] = Memo()


def digest_of(messages: Sequence[AnyMessage], tools: Mapping[str, AnyTool]) -> Digest:
    known = _digests.get(messages[0]) if messages else None
    if known and known.tools is tools and known.follow(messages):
        return known
    fresh = Digest(tools)
    fresh.follow(messages)
    return _digests.put(messages[0], fresh) if messages else fresh
