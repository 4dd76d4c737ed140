"""Decides on the calls of one reply. If there are none, the reply is an answer."""

from dataclasses import dataclass, field

from handrail.models.steering import choosing, judging
from handrail.models.steering.composing import Composer
from handrail.models.steering.draft import Drafted
from handrail.models.steering.history import History
from handrail.models.steering.sheet import Sheet
from handrail.models.steering.toolbox import Toolbox
from handrail.models.steering.writer import Writer

_MOST_FAILURES = 2
# After these, another try is not the model's to make: a person said no, or the call may have taken effect.
_FINAL = ("rejected", "unknown", "expired", "not_happened")


@dataclass(frozen=True)
class Decision:
    calls: list[Drafted] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    """Arguments that the user has to give before the tool that fits can be called."""
    then: str = ""
    """The tool that these calls look something up for."""


class Caller:
    def __init__(self, history: History, tools: Toolbox, sheet: Sheet, writer: Writer) -> None:
        self._history = history
        self._tools = tools
        self._sheet = sheet
        self._writer = writer
        self._composer = Composer(history, tools, sheet, writer)

    def decide(self) -> Decision:
        current = self._history.current
        if self._tools.must_call:
            return self._calling(self._chosen())
        if not self._tools.names:
            return Decision()
        if current.feedback or any(step.status in _FINAL for step in current.steps):
            return Decision()
        if current.steps and current.steps[-1].failed:
            # After a failure the model may correct its arguments. Left to choose, it tries tools at random.
            may_retry = len({step.reply for step in current.steps if step.failed}) < _MOST_FAILURES
            return self._calling(current.steps[-1].tool if may_retry else None, current.steps[-1].then)
        if current.steps and current.steps[-1].then:
            return self._calling(current.steps[-1].then)
        if self._sheet.drafts and not (current.steps or self._history.earlier):  # training covered no more
            return self._from_draft()
        decision = self._calling(self._chosen())
        for call in decision.calls[:1] if not current.steps else ():
            if missing := judging.lacks_subject(call, self._tools.schema(call.name), self._composer.evidence):
                return Decision(missing=missing)
        return decision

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
        if calls and (prepared := self._prepared(calls[0].name, calls)):
            return prepared
        if calls and not missing and judging.stands(calls, lead, self._composer.evidence):
            return Decision(calls)

        name = self._chosen()
        if name not in [call.name for call in calls]:
            calls = self._composer.to_one_tool(name) if name else []
            missing = self._missing(calls, lead)
        return Decision(missing=missing) if missing else Decision(calls)

    def _missing(self, calls: list[Drafted], lead: float) -> list[str]:
        if not calls or calls[0].end is None:
            return []
        return judging.invented(calls[0], self._tools.schema(calls[0].name), self._composer.evidence, lead)

    def _chosen(self) -> str | None:
        if self._tools.must_call and len(self._tools.names) == 1:
            return self._tools.names[0]
        return choosing.next_tool(self._history.current, self._tools, self._sheet, self._writer)

    def _calling(self, name: str | None, then: str = "") -> Decision:
        if not name or name not in self._tools.names:
            return Decision()
        steps, sources = self._history.current.steps, self._tools.sources(name).values()
        for source in () if then or self._tools.must_call else filter(self._tools.is_overview, sources):
            if all(step.tool != source for step in steps):  # it takes the model no time, unlike a guess
                return Decision(self._composer.to_one_tool(source), then=name)
        calls = self._composer.to_one_tool(name)
        return (not then and self._prepared(name, calls)) or Decision(calls, then=then)

    def _prepared(self, name: str, calls: list[Drafted]) -> Decision | None:
        """First a call to the source of a value that the model has made up, or with which it has just failed."""
        steps, evidence = self._history.current.steps, self._composer.evidence
        for argument, source in () if self._tools.must_call else self._tools.sources(name).items():
            values = [call.values[argument] for call in calls if argument in call.values]
            # Words alone, such as a day without a time, are seldom all that the source would give.
            is_given = not values or (evidence.has_a_number_of(values) and evidence.has_each_word_of(values))
            is_wanted = not is_given or (steps and steps[-1].failed)
            if is_wanted and all(step.tool != source for step in steps) and (new := self._composer.to_one_tool(source)):
                return Decision(new, then=name)
        return None
