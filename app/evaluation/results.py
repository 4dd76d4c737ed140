"""The result of each case, and the scores computed from the results."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from handrail.evaluation.job_scoring import JobFault, JobOutcome
from handrail.evaluation.scoring import Fault
from handrail.run_data import Usage

_Z = statistics.NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Result:
    """One model on one case. `step`, `expected`, `got` and `text` are those of the last step that it reached."""

    id: str
    model: str
    set: str | None
    prompt: str
    wants_call: bool
    passed: bool = False
    fault: Fault | JobFault | None = None
    error: str | None = None
    """Why the model could not be asked. Such a case is not scored."""
    step: int = 1
    expected: list[dict[str, Any]] = field(default_factory=list)
    got: list[dict[str, Any]] = field(default_factory=list)
    """The valid calls, with their `repairs`."""
    refused: list[dict[str, Any]] = field(default_factory=list)
    """The invalid calls, with the `feedback` that the model got."""
    text: str = ""
    wrong_arguments: list[tuple[str, str]] = field(default_factory=list)
    confused: list[tuple[str, str]] = field(default_factory=list)
    retries: int = 0
    repairs: int = 0
    usage: Usage = field(default_factory=Usage)
    seconds: float = 0.0
    resumed: bool = False
    """It was saved by an earlier run that did not finish."""
    job: JobOutcome | None = None


@dataclass(frozen=True)
class Rate:
    right: int
    of: int

    @classmethod
    def count(cls, outcomes: Iterable[bool]) -> "Rate":
        listed = list(outcomes)
        return cls(sum(listed), len(listed))

    @property
    def share(self) -> float | None:
        return self.right / self.of if self.of else None

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% Wilson interval, which is valid for few cases and for a share of 0 or 1."""
        if not self.of:
            return 0.0, 1.0
        spread = _Z * math.sqrt(self.right * (self.of - self.right) / self.of + _Z**2 / 4)
        low, high = ((self.right + _Z**2 / 2 + side * spread) / (self.of + _Z**2) for side in (-1, 1))
        return abs(round(low, 4)), round(high, 4)

    def to_dict(self) -> dict[str, Any]:
        return {"right": self.right, "of": self.of, "share": self.share, "interval": self.interval}


@dataclass(frozen=True)
class Score:
    """One model on all cases."""

    model: str
    passed: Rate
    right_tool: Rate
    """Of the cases that expect a call."""
    right_arguments: Rate
    """Of the same cases: the right tools, with the right arguments."""
    rightly_no_call: Rate
    false_claims: Rate
    """Of the jobs, those with at least one. The same goes for the next two."""
    unasked_writes: Rate
    failed_writes: Rate
    sets: dict[str, Rate]
    not_scored: int
    retries: int
    repairs: int
    usage: Usage
    seconds: float
    median_seconds: float | None

    @classmethod
    def of(cls, model: str, results: Sequence[Result]) -> "Score":
        scored = [result for result in results if result.error is None]
        calling = [result for result in scored if result.wants_call]
        jobs = [result.job for result in scored if result.job]
        sets: dict[str, list[bool]] = {result.set: [] for result in results if result.set}
        for result in scored:
            sets.get(result.set or "", []).append(result.passed)
        return cls(
            model=model,
            passed=Rate.count(result.passed for result in scored),
            right_tool=Rate.count(result.fault in (None, "wrong arguments") for result in calling),
            right_arguments=Rate.count(result.passed for result in calling),
            rightly_no_call=Rate.count(result.passed for result in scored if not result.wants_call and not result.job),
            false_claims=Rate.count(bool(job.false_claims) for job in jobs),
            unasked_writes=Rate.count(bool(job.unasked_writes) for job in jobs),
            failed_writes=Rate.count(bool(job.failed_writes) for job in jobs),
            sets={name: Rate.count(outcomes) for name, outcomes in sets.items()},
            not_scored=len(results) - len(scored),
            retries=sum(result.retries for result in scored),
            repairs=sum(result.repairs for result in scored),
            usage=Usage(**{f.name: sum(getattr(result.usage, f.name) for result in scored) for f in fields(Usage)}),
            seconds=round(sum(result.seconds for result in scored), 3),
            median_seconds=round(statistics.median(result.seconds for result in scored), 3) if scored else None,
        )

    def to_dict(self) -> dict[str, Any]:
        rates = {name: value.to_dict() for name, value in vars(self).items() if isinstance(value, Rate)}
        return asdict(self) | rates | {"sets": {name: rate.to_dict() for name, rate in self.sets.items()}}


@dataclass(frozen=True)
class Advice:
    kind: str
    """`vague`, `alike`, `confused`, `missed`, `overused` or `argument`."""
    tools: list[str]
    text: str


@dataclass(frozen=True)
class Report:
    scores: list[Score]
    advice: list[Advice]
    results: list[Result] = field(repr=False)

    @property
    def complete(self) -> bool:
        """Whether every model was scored on every case."""
        return not any(score.not_scored for score in self.scores)

    @property
    def failures(self) -> list[Result]:
        return [result for result in self.results if result.fault]

    def to_dict(self) -> dict[str, Any]:
        """Ready for `json.dumps`."""
        return {
            "status": "done" if self.complete else "failed",
            "error": next((result.error for result in self.results if result.error), None),
            "scores": [score.to_dict() for score in self.scores],
            "advice": [asdict(advice) for advice in self.advice],
            "results": [asdict(result) for result in self.results],
        }
