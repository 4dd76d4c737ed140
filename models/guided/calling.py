"""Decides on the calls of one reply. If there are none, the reply is an answer."""

from contextlib import suppress
from dataclasses import dataclass, field

from langchain_core.exceptions import ContextOverflowError

from handrail.models.guided import choosing, judging
from handrail.models.guided.composing import Composer
from handrail.models.guided.draft import Drafted
from handrail.models.guided.history import History
from handrail.models.guided.template import ChatTemplate
from handrail.models.guided.toolbox import Toolbox
from handrail.models.guided.writer import Writer

_MOST_FAILURES = 2
# After these, another try is not the model's to make: a person said no, or the call may have taken effect.
_FINAL = ("rejected", "unknown", "expired", "not_happened")
_MOST_TO_DRAFT = 12_000
"""Characters of definitions. Beyond that, reading them all takes longer than choosing from a menu."""


@dataclass(frozen=True)
class Decision:
    calls: list[Drafted] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    """Arguments that the user has to give before the tool that fits can be called."""


class Caller:
    def __init__(self, history: History, tools: Toolbox, template: ChatTemplate, writer: Writer) -> None:
        self._history = history
        self._tools = tools
        self._template = template
        self._writer = writer
        self._composer = Composer(history, tools, template, writer)

    def decide(self, *, drafts: bool) -> Decision:
        """`drafts` says that the model was trained on the prompt for calls, which only covers a first step."""
        current = self._history.current
        if self._tools.must_call:
            return self._calling(self._chosen(must=True))
        if current.feedback or any(step.status in _FINAL for step in current.steps):
            return Decision()
        if current.steps and current.steps[-1].failed:
            # After a failure the model may correct its arguments. Left to choose, it tries tools at random.
            may_retry = sum(step.failed for step in current.steps) < _MOST_FAILURES
            return self._calling(current.steps[-1].tool if may_retry else None)
        if drafts and not current.steps and len(self._tools.definitions) <= _MOST_TO_DRAFT:
            with suppress(ContextOverflowError):  # one tool at a time may still fit
                return self._from_draft()
        return self._calling(self._chosen())

    def _from_draft(self) -> Decision:
        """A draft that the model is sure of stands. Otherwise it is asked again, in another way."""
        draft = self._composer.draft()
        if (lead := draft.lead) is None:
            return self._calling(self._chosen())
        is_unheard_of = bool(draft.calls) and draft.calls[0].name not in self._tools.names
        if lead < judging.NO_CALL or (is_unheard_of and lead < judging.EAGER):
            return Decision()
        calls = self._composer.mended(draft)
        missing = self._missing(calls, lead)
        if calls and not missing and judging.stands(calls, lead, self._composer.evidence):
            return Decision(calls)

        name = self._chosen()
        # With its tool alone in view, the model writes a single call better.
        can_do_better = len(calls) == 1 and not missing and len(self._tools.names) > 1
        if can_do_better or name not in [call.name for call in calls]:
            calls = self._calling(name).calls
            missing = self._missing(calls, lead)
        return Decision(missing=missing) if missing else Decision(calls)

    def _missing(self, calls: list[Drafted], lead: float) -> list[str]:
        if not calls or calls[0].end is None:
            return []
        return judging.invented(calls[0], self._tools.schema(calls[0].name), self._composer.evidence, lead)

    def _chosen(self, *, must: bool = False) -> str | None:
        if must and len(self._tools.names) == 1:
            return self._tools.names[0]
        return choosing.next_tool(self._history, self._tools, self._template, self._writer, must=must)

    def _calling(self, name: str | None) -> Decision:
        return Decision(self._composer.to_one_tool(name) if name and name in self._tools.names else [])
