"""Notices a model that repeats itself without end, while it writes.

Only exact repetition counts, so a table, a numbered list or code is never stopped. Equal rows can be honest too, so
as many pass as the request names or the input holds.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import Literal, NoReturn

from langchain_core.messages import AIMessage, BaseMessage

from handrail.base.notes import origin_of
from handrail.models.reply import Reply
from handrail.prompts import render

Channel = Literal["text", "reasoning", "arguments", "tokens"]
"""`tokens` is the model's raw output, before a server or the guiding code has parsed it."""

MIN_SPAN, SECOND_SPAN, MAX_SPAN = 3_000, 12_000, 100_000
"""Characters of repetition that pass: always; in the attempt after a first stop; and at most, if they are expected."""
_MIN_COPIES = 5
_MAX_PERIOD = 4_000
_CHECK_EVERY = 250
_MARGIN = 1.25
"""Models count badly."""
_FINISH_REASON = "repetition"
_NUMBER = re.compile(r"(?<![\d.,:/#-])(\d{1,3}(?:[,. \u202f]\d{3})|\d{1,6})(?![.,:/-]?\d)")
_ROW_END = re.compile(r"\n|\\n|[}\]],")
_current: ContextVar["RepetitionGuard | None"] = ContextVar("repetition_guard", default=None)


class EndlessRepetition(BaseException):
    """Ends the request. As an `Exception`, LangChain would log it, and a retry wrapper would send the request again."""


class RepetitionGuard:
    """Watches one reply."""

    def __init__(self, history: Sequence[BaseMessage]) -> None:
        self._history = history
        self._tails: dict[Channel, str] = {}
        self._unchecked: dict[Channel, str] = {}
        self._opening = ""
        self._stopped = False
        self.on_reasoning: Callable[[str], None] | None = None
        """Gets the reasoning that `watch` is given."""

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Within the block, `watch` reports to this guard. A loop ends the block, and raises nothing."""
        token = _current.set(self)
        try:
            yield
        except EndlessRepetition, Exception:  # LangChain's async path turns the first into an `AttributeError`
            if not self._stopped:
                raise
        finally:
            _current.reset(token)

    def stop(self) -> NoReturn:
        self._stopped = True
        raise EndlessRepetition

    def clear(self) -> None:
        self._tails, self._unchecked, self._opening = {}, {}, ""

    def feed(self, channel: Channel, piece: str) -> None:
        """Raise `EndlessRepetition` if this piece follows a loop. Text that comes in one piece has ended already."""
        if not piece:
            return
        if channel == "text" and len(self._opening) < _CHECK_EVERY:
            self._opening += piece[:_CHECK_EVERY]
        unchecked = self._unchecked.get(channel, "")
        if len(unchecked) >= _CHECK_EVERY:
            tail = self._tails[channel] = (self._tails.get(channel, "") + unchecked)[-MAX_SPAN:]
            unchecked = ""
            if self.ends_in_loop(tail, channel):
                self.stop()
        self._unchecked[channel] = unchecked + piece

    def ends_in_loop(self, text: str, channel: Channel) -> bool:
        backwards = text[: -MIN_SPAN - _MAX_PERIOD - 1 : -1]
        period = backwards.find(backwards[:MIN_SPAN], 1)
        if period < 0:
            return False
        span = max(MIN_SPAN, _MIN_COPIES * period)
        if channel != "reasoning":
            span = max(span, self._expected_span(period))
        return len(text) >= span and text[-span:-period] == text[period - span :]

    def _expected_span(self, period: int) -> int:
        # The feedback asks a model that means to repeat itself to begin with the count.
        counts = [*self._expected_counts, *(_numbers(self._opening) if self._stops else ())]
        spans = [min(int(count * period * _MARGIN), MAX_SPAN) for count in counts if count * period < MAX_SPAN]
        return max([*spans, SECOND_SPAN if self._stops == 1 else 0])

    @cached_property
    def _expected_counts(self) -> set[int]:
        """The numbers in the user's latest messages, and how often a row recurs in each message."""
        requests = [str(message.text) for message in self._history if _is_from_user(message)]
        counts = {number for request in requests[-3:] for number in _numbers(request)}
        for message in self._history:
            rows = Counter(filter(None, map(str.strip, _ROW_END.split(str(message.text)))))
            counts.add(max(rows.values(), default=0))
        return counts

    @cached_property
    def _stops(self) -> int:
        """How many replies in a row were stopped just before this one."""
        stops = 0
        for message in reversed(self._history):
            if message.response_metadata.get("finish_reason") == _FINISH_REASON:
                stops += 1
            elif message.type == "ai" or _is_from_user(message):
                break
        return stops


def watch(piece: str, channel: Channel = "tokens") -> None:
    """Feed the current request's guard, for raw output that does not reach LangChain's callbacks."""
    if guard := _current.get():
        guard.feed(channel, piece)
        if channel == "reasoning" and guard.on_reasoning:
            guard.on_reasoning(piece)


def report_loop() -> None:
    """Report that the server has ended a reply for repetition. Outside an agent's request, do nothing."""
    if guard := _current.get():
        guard.stop()


def stopped_reply(original: AIMessage | None = None) -> Reply:
    """Return an empty reply in place of one that looped, whose text would invite more of the same."""
    usage = original.usage_metadata if original else None
    message = AIMessage("", response_metadata={"finish_reason": _FINISH_REASON}, usage_metadata=usage)
    return Reply(message, [], cut_off=True, feedback=render("feedback/endless"))


def _numbers(text: str) -> list[int]:
    """Return the whole numbers in the text, but not the parts of a date, a time or a decimal."""
    return [int(re.sub(r"\D", "", number)) for number in _NUMBER.findall(text)]


def _is_from_user(message: BaseMessage) -> bool:
    return message.type == "human" and origin_of(message) == "user"
