"""What a case is, wherever it was read from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from handrail.evaluation.job import Job
from handrail.tools.definition.tool import AnyTool

Definition = Mapping[str, Any]
"""A tool as a model sees it, in OpenAI Chat form."""


class Made(NamedTuple):
    """A call that a model made."""

    tool: str
    args: Mapping[str, Any]


@dataclass(frozen=True)
class Expected:
    """A call that a model should make."""

    tool: str
    args: Mapping[str, Any]
    """As a user writes them, alternatives included."""
    wrong_arguments: Callable[[Mapping[str, Any]], list[str]] = field(repr=False, compare=False)
    result: str | None = None
    """What the model is told that it returned."""


@dataclass(frozen=True)
class Step:
    """The calls that belong in one reply, in any order. No calls: the model should answer in words."""

    calls: tuple[Expected, ...] = ()
    any_call: bool = False
    """Whatever call is made is right."""
    one_reply: bool = False
    """BFCL's rules: only the first reply counts, and each expected call takes the first that fits."""


@dataclass(frozen=True)
class Case:
    id: str
    prompt: str
    steps: tuple[Step, ...]
    tools: tuple[Definition, ...]
    system: str | None = None
    """In place of the agent's prompt."""
    history: tuple[tuple[str, str], ...] = ()
    """What was said before the prompt: `user` or `assistant`, and the text."""
    group: str | None = None
    """Cases of a group also get a score of their own."""
    declared: Mapping[str, AnyTool] = field(default_factory=dict, repr=False, compare=False)
    """The user's own tools and the built-in ones, by name. They validate arguments as in a real run."""
    job: Job | None = None
    """Set for a case that runs to its end. It then has no steps and no tools."""
