"""The data types of a case, shared by users' files and BFCL's."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from handrail.evaluation.job import Job
from handrail.tools.definition.tool import AnyTool

Definition = Mapping[str, Any]
"""A tool as a model sees it, in OpenAI Chat form."""


class ToolCall(NamedTuple):
    """A call that a model made."""

    tool: str
    args: Mapping[str, Any]


@dataclass(frozen=True)
class ExpectedCall:
    """A call that a model should make."""

    tool: str
    args: Mapping[str, Any]
    """As a user writes them, alternatives included."""
    wrong_arguments: Callable[[Mapping[str, Any]], list[str]] = field(repr=False, compare=False)
    result: str | None = None
    """The tool result that the model gets for this call."""

    def accepts(self, call: ToolCall) -> bool:
        return call.tool == self.tool and not self.wrong_arguments(call.args)


@dataclass(frozen=True)
class Step:
    """The calls that belong in one reply, in any order. No calls: the model should answer in words."""

    calls: tuple[ExpectedCall, ...] = ()
    any_call: bool = False
    """Any call passes."""
    one_reply: bool = False
    """BFCL's rules: only the first reply counts, and each expected call takes the first that fits."""


@dataclass(frozen=True)
class Case:
    id: str
    prompt: str
    steps: tuple[Step, ...]
    tools: tuple[Definition, ...]
    system: str | None = None
    """Replaces the agent's system prompt."""
    history: tuple[tuple[str, str], ...] = ()
    """Earlier messages, as role (`user` or `assistant`) and text."""
    group: str | None = None
    """Cases of a group also get a score of their own."""
    declared: Mapping[str, AnyTool] = field(default_factory=dict, repr=False, compare=False)
    """The user's own tools and the built-in ones, by name. They validate arguments as in a real run."""
    job: Job | None = None
    """Set for a case that runs to its end. It then has no steps and no tools."""
