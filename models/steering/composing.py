"""Has the model write calls, and mends them. It writes best when left alone, so it is held only after a fault."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from handrail.models.steering import judging, markup
from handrail.models.steering.draft import Argument, Draft, Drafted, Turning
from handrail.models.steering.evidence import Evidence
from handrail.models.steering.history import History
from handrail.models.steering.sheet import Sheet
from handrail.models.steering.toolbox import Toolbox
from handrail.models.steering.writer import Writer

Enough = Callable[[Draft], bool]

_MOST_CALLS, _MOST_REPEATS = 16, 2
_NEAR_ARGUMENT, _NEAR_CALL, _NEAR_WORD, _NEAR_CORRECTION = 3.5, 2.0, 2.5, 5.0
"""A branch that the model missed by less than this is tried, and kept if it takes up more of the request."""


class Composer:
    def __init__(self, history: History, tools: Toolbox, sheet: Sheet, writer: Writer) -> None:
        self._history = history
        self._tools = tools
        self._sheet = sheet
        self._writer = writer
        self._prompt = ""
        self.evidence = Evidence(history.text)

    def draft(self) -> Draft:
        """What the model makes of the request and all tools. It is stopped at once if that is not a call."""

        def enough(draft: Draft) -> bool:
            is_call = markup.TAG.startswith(draft.text) or draft.text.startswith(markup.TAG)
            return not is_call or _has_run_its_course(draft)

        self._prompt = self._sheet.for_draft()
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
        """Calls of this tool. None repeats one that was made for this request."""
        if self._tools.is_overview(name) and all(step.tool != name for step in self._history.current.steps):
            return [Drafted(name, 0, (), 0, 0)]
        made = [] if self._tools.must_call else [step.args for step in self._history.current.steps if step.tool == name]
        calls = [self._with_sql(name)] if self._tools.takes_sql(name) else self._written(name, made)
        return [call for call in calls if call.end is None or (call.values not in made and self._is_due(call))]

    def _with_sql(self, name: str) -> Drafted:
        with closing(self._writer.text(self._sheet.for_sql(), "anything")) as pieces:
            sql = "".join(markup.before_any_call(pieces, [markup.FENCE])).strip()
        return Drafted(name, 0, (Argument("sql", sql, 0, 0, (0, 0)),), 0, None if self._writer.cut_off else 0)

    def _written(self, name: str, made: list[dict[str, Any]]) -> list[Drafted]:
        is_draft = self._sheet.drafts and not (self._history.earlier or self._history.current.steps)
        self._prompt = self._sheet.for_draft() if is_draft else self._sheet.for_call(name)

        def enough(draft: Draft) -> bool:
            whole = [call for call in draft.calls if call.end is not None]
            is_astray = draft.calls[-1].name != name or (not is_draft and self._asked_for(whole) != whole)
            return is_astray or _has_run_its_course(draft)

        draft = self._writer.draft(self._prompt, (markup.OPEN if is_draft else " [") + markup.head(name), enough)
        if not is_draft:
            draft = self._corrected(self._grounded(draft, enough), made, enough)
        same = [call for call in draft.calls if call.name == name]
        calls = list(self._mended(draft, same if is_draft else self._asked_for(same)))
        if not is_draft and len(calls) == len(draft.calls):
            calls = self._asked_for([*calls, *(call for call in self._one_more(draft, calls) if call.name == name)])
        return [judging.without_added_roots(call, self.evidence) for call in calls]

    def _is_due(self, call: Drafted) -> bool:
        """A tool that has worked is called again only for more of the request, or it would book every free slot."""
        done = [step.args for step in self._history.current.steps if step.tool == call.name and not step.failed]
        if not done or self._tools.must_call or call.values.get("page", 1) != 1:
            return True
        used, request = Evidence(markup.dump(done)), Evidence(self._history.current.request)
        return any(request.quotes(value) and not used.quotes(value) for value in call.values.values())

    def _asked_for(self, calls: Sequence[Drafted]) -> list[Drafted]:
        """In the list, the model tends to go on with variants of its first call, such as one with more arguments."""
        return [
            call
            for index, call in enumerate(calls)
            if not index or any(self._is_unused(call.values.get(key), calls[:index]) for key in calls[0].values)
        ]

    def _grounded(self, draft: Draft, enough: Enough) -> Draft:
        """Where it made up a text, such as a date, but nearly began with a word of the request, it takes that word."""
        request = Evidence(self._history.current.request)
        for index, argument in enumerate(draft.calls[0].arguments):
            if isinstance(argument.value, str) and not self.evidence.has_a_word_of(argument.value):
                first = argument.span[0] + 1
                near = (each for each in draft.turnings(first, first + 1) if each.shortfall < _NEAR_WORD)
                words = [each for each in near if len(each.rival) > 2 and request.has_a_word_from(each.rival)]
                if words:
                    other = self._turned(draft, min(words), enough)
                    instead = other.calls[0].arguments[index : index + 1]
                    if instead and request.has_a_word_of(instead[0].value):
                        return other
        return draft

    def _corrected(self, draft: Draft, made: list[dict[str, Any]], enough: Enough) -> Draft:
        """It tends to repeat a call that failed. Then it takes its next best word, if a result has that."""
        call, steps = draft.calls[0], self._history.current.steps
        if not made or not steps[-1].failed:
            return draft
        for argument in call.arguments:
            # Words that should have come from another tool are the beginning of its value, such as a slot's day.
            is_words = isinstance(argument.value, str) and not re.search(r"\d", argument.value)
            if (
                is_words
                and argument.name in self._tools.sources(call.name)
                and argument.value == made[-1].get(argument.name)
            ):
                return self._turned(draft, Turning(0, argument.span[1] - 1, "", " "), enough)
        if call.values not in made:
            return draft
        results = Evidence(" ".join(step.result for step in steps))
        near = [
            each
            for argument in call.arguments
            for each in draft.turnings(argument.span[0] + 1, argument.span[1])
            if each.shortfall < _NEAR_CORRECTION and (each.rival == " " or each.rival.strip().isalnum())
            if results.has_a_word_from(each.rival) and each.rival.strip().lower() != each.taken.strip().lower()
        ]
        # An error often quotes the word that is wrong, as in "no such table".
        blamed = [
            each for each in near if each.taken.strip() in re.findall(r"\w+", steps[-1].result.partition("\n")[0])
        ]
        return self._turned(draft, min(blamed or near), enough) if near else draft

    def _turned(self, draft: Draft, turning: Turning, enough: Enough) -> Draft:
        return self._writer.draft(self._prompt, draft.text[: turning.at] + turning.rival, enough)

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
            and self._takes_up_more(call, calls)
        ]

    def _takes_up_more(self, call: Drafted, others: Sequence[Drafted]) -> bool:
        return any(self._is_unused(value, others) for value in call.values.values())

    def _is_unused(self, value: object, calls: Sequence[Drafted]) -> bool:
        """Whether it stands in the request, and no call has taken it up."""
        used = Evidence(" ".join(f"{call.name} {markup.dump(list(call.values.values()))}" for call in calls))
        return Evidence(self._history.current.request).quotes(value) and not used.quotes(value)


def _closes(index: int) -> Enough:
    return lambda draft: any(call.end is not None for call in draft.calls[index:]) or _has_run_its_course(draft)


def _has_run_its_course(draft: Draft) -> bool:
    whole = [markup.call(call.name, call.values) for call in draft.calls if call.end is not None]
    return draft.is_over or len(whole) >= _MOST_CALLS or len(whole) - len(set(whole)) > _MOST_REPEATS
