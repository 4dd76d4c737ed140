"""Compares the calls of one reply with the expected ones. It works on the calls of any framework."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from handrail.base.errors import UsageError
from handrail.evaluation.case import Case, ExpectedCall, Step, ToolCall

Fault = Literal["no call", "unwanted call", "missing call", "extra call", "wrong tool", "wrong arguments", "unusable"]


@dataclass(frozen=True)
class Verdict:
    fault: Fault | None = None
    arguments: list[tuple[str, str]] = field(default_factory=list)
    """Tool and name of each argument that was wrong, missing or unwanted."""
    confused: list[tuple[str, str]] = field(default_factory=list)
    """Each expected tool with the one that was called in its place."""

    @property
    def passed(self) -> bool:
        return self.fault is None


def check(case: Case, calls: Iterable[tuple[str, Mapping[str, Any]]]) -> Verdict:
    """Judge a model's first reply to a case. Each call is a tool's name and its arguments."""
    if case.job:
        raise UsageError(f"{case.id} is a job, which one reply does not decide. Score it with evaluate().")
    return judge(case.steps[0], [ToolCall(*call) for call in calls])


def judge(step: Step, calls: Sequence[ToolCall]) -> Verdict:
    if not calls:
        return Verdict("no call" if step.calls or step.any_call else None)
    if not step.calls:
        return Verdict(None if step.any_call else "unwanted call")
    pairs = pair(step.calls, calls, ExpectedCall.accepts, first_fit=step.one_reply)
    taken = set(pairs.values())
    spare = [call for index, call in enumerate(calls) if index not in pairs]
    absent: list[str] = []
    arguments: list[tuple[str, str]] = []
    for expected in (expected for index, expected in enumerate(step.calls) if index not in taken):
        if near := [(expected.wrong_arguments(call.args), call) for call in spare if call.tool == expected.tool]:
            wrong, call = min(near, key=lambda item: len(item[0]))
            spare.remove(call)
            arguments += [(expected.tool, name) for name in wrong]
        else:
            absent.append(expected.tool)
    if absent and spare:
        return Verdict("wrong tool", arguments, [(tool, call.tool) for tool, call in zip(absent, spare, strict=False)])
    if absent or spare:
        return Verdict("missing call" if absent else "extra call", arguments)
    return Verdict("wrong arguments" if len(pairs) < len(calls) else None, arguments)


def pair[W, T](
    expected: Sequence[W], items: Sequence[T], accepts: Callable[[W, T], bool], *, first_fit: bool = False
) -> dict[int, int]:
    """Return a maximum bipartite matching, from index in `items` to index in `expected`. `first_fit` is greedy."""
    fits = [[index for index, item in enumerate(items) if accepts(wanted, item)] for wanted in expected]
    pairs: dict[int, int] = {}

    def augment(wanted: int, tried: set[int]) -> bool:
        free = next((item for item in fits[wanted] if item not in pairs), None)
        if free is not None:
            pairs[free] = wanted
            return True
        # A lenient expectation may have taken the only item that fits a strict one.
        for item in () if first_fit else fits[wanted]:
            if item not in tried:
                tried.add(item)
                if augment(pairs[item], tried):
                    pairs[item] = wanted
                    return True
        return False

    for wanted in range(len(expected)):
        augment(wanted, set())
    return pairs
