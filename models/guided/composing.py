"""Has the model write calls, and mends them. It writes best when left alone, so it is held only after a fault."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from handrail.models.guided import judging, markup, prompt
from handrail.models.guided.draft import Draft, Drafted
from handrail.models.guided.evidence import Evidence
from handrail.models.guided.history import History
from handrail.models.guided.template import ChatTemplate
from handrail.models.guided.toolbox import Toolbox
from handrail.models.guided.writer import Writer

_MOST_CALLS, _MOST_REPEATS = 16, 2
_NEAR_ARGUMENT, _NEAR_CALL = 3.5, 2.0
"""A branch that the model missed by less than this is tried, and kept if it takes up more of the request."""


class Composer:
    def __init__(self, history: History, tools: Toolbox, template: ChatTemplate, writer: Writer) -> None:
        self._history = history
        self._tools = tools
        self._template = template
        self._writer = writer
        self._prompt = ""
        self.evidence = Evidence(history.text)

    def draft(self) -> Draft:
        """What the model makes of the request and all tools. It is stopped at once if that is not a call."""

        def enough(draft: Draft) -> bool:
            is_call = markup.TAG.startswith(draft.text) or draft.text.startswith(markup.TAG)
            return not is_call or _has_run_its_course(draft)

        self._prompt = prompt.for_calls(self._history, self._tools.definitions, self._template)
        return self._writer.draft(self._prompt, "", enough)

    def mended(self, draft: Draft) -> list[Drafted]:
        """The draft's calls, but for those that have to wait for the results of others."""
        calls: list[Drafted] = []
        for call in self._mended(draft, draft.calls):
            follows_another = any(other.name != call.name for other in calls)
            if follows_another and judging.needs_results(call, self._tools.schema(call.name), self.evidence):
                return calls
            calls.append(call)
        return calls + self._one_more(draft, calls)

    def to_one_tool(self, name: str) -> list[Drafted]:
        """Calls written with this tool alone in view. None repeats one that was made for this request."""
        tried = [] if self._tools.must_call else [step for step in self._history.current.steps if step.tool == name]
        # The model only knows how to list all calls for a request at once, so those that worked are put first.
        done = [f"{self._template.defuse(markup.call(name, step.args))}, " for step in tried if not step.failed]
        self._prompt = prompt.for_calls(self._history, self._tools.definition(name), self._template)

        def enough(draft: Draft) -> bool:
            return draft.calls[-1].name != name or _has_run_its_course(draft)

        draft = self._writer.draft(self._prompt, markup.OPEN + "".join(done) + markup.head(name), enough)
        new = [call for call in draft.calls[len(done) :] if call.name == name]
        made = [step.args for step in tried]
        return [call for call in self._mended(draft, new) if call.end is None or call.values not in made]

    def _mended(self, draft: Draft, calls: Sequence[Drafted]) -> Iterator[Drafted]:
        made, cut_off = [], self._writer.cut_off
        for call in calls[:_MOST_CALLS]:
            if call.name not in self._tools.names:
                return
            if call.end is not None or not cut_off:
                call = self._with_stated(draft, call) if self._is_valid(call) else self._rewritten(draft, call)
            call = self._without_guesses(call)
            if call.end is None or (call.name, call.values) not in made:
                made.append((call.name, call.values))
                yield call

    def _is_valid(self, call: Drafted) -> bool:
        is_whole = call.end is not None and len(call.values) == len(call.arguments)
        return is_whole and self._tools.accepts(call.name, call.values)

    def _without_guesses(self, call: Drafted) -> Drafted:
        leaner = judging.without_guesses(call, self._tools.schema(call.name), self.evidence)
        return leaner if leaner != call and self._is_valid(leaner) else call

    def _rewritten(self, draft: Draft, call: Drafted) -> Drafted:
        index = draft.calls.index(call)
        schema = self._tools.schema(call.name)
        return self._writer.held(self._prompt, draft.text[: call.start], _closes(index), schema).calls[index]

    def _with_stated(self, draft: Draft, call: Drafted) -> Drafted:
        """With an optional argument that the user stated and the model nearly wrote."""
        left = self._tools.schema(call.name).get("properties", {}).keys() - call.values.keys()
        if (
            call.end is None
            or not left
            or draft.shortfall(call.end, lambda text: text.startswith(",")) >= _NEAR_ARGUMENT
        ):
            return call
        index, had = draft.calls.index(call), len(call.arguments)

        def enough(other: Draft) -> bool:
            return len(other.calls[index].arguments) > had or _closes(index)(other)

        other = self._writer.draft(self._prompt, draft.text[: call.end] + ",", enough).calls[index]
        for added in other.arguments[had : had + 1]:
            fuller = replace(call, arguments=(*call.arguments, added))
            if added.name in left and self._is_unused(added.said, draft.calls) and self._is_valid(fuller):
                return fuller
        return call

    def _one_more(self, draft: Draft, calls: Sequence[Drafted]) -> list[Drafted]:
        """A call that the user asked for and the model nearly wrote."""
        end = draft.calls[-1].end if calls else None
        # The model's tokens for the end of the list hold both braces, so a single one announces another call.
        if end is None or draft.shortfall(end, lambda text: text in ("}", "}},")) >= _NEAR_CALL:
            return []
        index = len(draft.calls)
        longer = self._writer.draft(self._prompt, draft.text[:end] + "}},", _closes(index))
        return [
            call
            for call in longer.calls[index : index + 1]
            if call.name in self._tools.names
            and self._is_valid(call)
            and not judging.needs_results(call, self._tools.schema(call.name), self.evidence)
            and any(self._is_unused(value, calls) for value in call.values.values())
        ]

    def _is_unused(self, value: object, calls: Sequence[Drafted]) -> bool:
        """Whether it stands in the request, and no call has taken it up."""
        used = Evidence(" ".join(f"{call.name} {markup.dump(list(call.values.values()))}" for call in calls))
        return Evidence(self._history.current.request).quotes(value) and not used.quotes(value)


def _closes(index: int) -> Callable[[Draft], bool]:
    return lambda draft: any(call.end is not None for call in draft.calls[index:]) or _has_run_its_course(draft)


def _has_run_its_course(draft: Draft) -> bool:
    whole = [markup.call(call.name, call.values) for call in draft.calls if call.end is not None]
    return draft.is_over or len(whole) >= _MOST_CALLS or len(whole) - len(set(whole)) > _MOST_REPEATS
