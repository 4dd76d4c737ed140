"""Finds the calls that should go back to the model instead of to a tool or a person."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from handrail.base.as_json import named_leaves
from handrail.base.schema.walk import Schema
from handrail.base.text import clip, to_json
from handrail.models.steering.conversation import Call, Conversation
from handrail.models.steering.rows import passed_over
from handrail.models.steering.tools import Tools
from handrail.prompts import render

_MAX_ROWS = 1500
"""Characters of the rows that an objection repeats."""
_SOURCE = re.compile(r"\bfrom `?([\w-]+)")
_DIGIT = re.compile(r"\d")
_ID_ARGUMENT = re.compile(r"(^|_)(ids?|IDs?)$|[a-z](Id|ID)s?$")
# A mail address, a phone number, or a code such as DE89-3704. No model can work one out, as it can a date or a sum.
_IDENTIFIER = re.compile(r"[^\s@]+@[^\s@]+\.\w+|(\+|[A-Z]{1,4}-?)\d[\d -]{2,}|\d[\d ]{6,}")


class Checks:
    def __init__(self, tools: Tools, conversation: Conversation) -> None:
        self._tools, self._conversation = tools, conversation
        self._looked_up = "\n".join([*tools.values, *conversation.results])
        self._known = "\n".join([self._looked_up, *conversation.given])
        self.unused_reads = unused = ", ".join(name for name in tools.reads if name not in conversation.called)
        self._advice = render("steering/look_up_or_ask" if unused else "steering/find_or_ask", tools=unused)

    def objections(self, calls: Sequence[Call], *, may_insist: bool) -> list[str | None]:
        """Return what to tell the model about each of a step's calls, or None for one that may run."""
        if may_insist:
            return list(map(self._fault, calls))
        choice = self._choice(calls)
        return [self._fault(call) or self._doubt(call) or choice for call in calls]

    def lacks_id(self, call: Call) -> bool:
        is_guess = any(self._guess(*argument) == "steering/guessed" for argument in call.arguments.items())
        return not self.is_repeat(call) and (is_guess or bool(self._fault(call)))

    def tools_after(self, refused: Call, tools: Mapping[str, Schema]) -> dict[str, Schema]:
        """Return `tools` for the next attempt, without those that would only bring the same fault again."""
        names = set(tools)
        if self.is_repeat(refused):
            names -= {name for name in tools if not tools[name].get("properties") and self.is_repeat(Call(name, {}))}
            if len(reads := names & self._tools.read_only) > 1:  # without any read, it would be driven to a write
                names -= {refused.name} & reads
        elif self._fault(refused):
            if sources := self._skipped_sources(refused):
                names &= set(sources.values())
            elif not self._conversation.outcomes:  # no result can hold the real value yet
                names &= self._tools.read_only
        return {name: schema for name, schema in tools.items() if name in names} or dict(tools)

    def _fault(self, call: Call) -> str | None:
        """Object to a repeated call, and to an id or address that stands nowhere in the conversation."""
        if self.is_repeat(call):
            return render("steering/repeated")
        for argument, leaf in named_leaves(call.arguments):
            is_id = _ID_ARGUMENT.search(argument) or (isinstance(leaf, str) and _IDENTIFIER.fullmatch(leaf))
            if is_id and (value := str(leaf)) and not _stands_in(value, self._known):
                return self._look_up_first(call) or render(
                    "steering/made_up", argument=argument, value=to_json(value), advice=self._advice
                )
        return None

    def _doubt(self, call: Call) -> str | None:
        """Object to a value that probably needs a look-up. It may be right, so the model can insist on it."""
        if told := self._look_up_first(call):
            return told
        if self._tools.read_only and call.name not in self._tools.read_only:
            for argument, value in call.arguments.items():
                if guess := self._guess(argument, value):
                    return render(guess, argument=argument, value=to_json(value), advice=self._advice)
        return None

    def _look_up_first(self, call: Call) -> str | None:
        for argument, tool in self._skipped_sources(call).items():
            return render("steering/look_up_first", argument=argument, tool=tool)
        return None

    def _skipped_sources(self, call: Call) -> dict[str, str]:
        """Map each argument with an unknown value to the tool, not yet called, that its description says it is from."""
        properties = self._tools.parameters.get(call.name, {}).get("properties", {})
        unused = self._tools.parameters.keys() - self._conversation.called - {call.name}
        return {
            argument: tool
            for argument, value in call.arguments.items()
            if isinstance(about := properties.get(argument), Mapping)
            for tool in _SOURCE.findall(about.get("description", ""))
            if tool in unused and not _stands_in(str(value), self._known)
        }

    def _choice(self, calls: Sequence[Call]) -> str | None:
        """Object to the request's first writes if they pass over rows that fit it as well as those they name."""
        reads, outcomes = self._tools.read_only, self._conversation.outcomes
        if any(call.name in reads for call in calls) or any(each.call.name not in reads for each in outcomes):
            return None
        rows = [row for each in outcomes for row in passed_over(each.result, self._conversation.request, calls)]
        return render("steering/passed_over", rows=clip(", ".join(map(to_json, rows)), _MAX_ROWS)) if rows else None

    def _guess(self, argument: str, value: Any) -> str | None:
        """Name the objection to a word that no result gave as an id, or to a number that has no source."""
        if type(value) in (int, float):
            has_read = not self._tools.read_only.isdisjoint(self._conversation.called)
            may_be_derived = has_read and _DIGIT.search(self._conversation.request)
            is_known = may_be_derived or _stands_in(str(value).removesuffix(".0"), self._known)
            return None if is_known else "steering/guessed_number"
        is_word = isinstance(value, str) and value != "" and not _DIGIT.search(value)
        is_guess = is_word and _ID_ARGUMENT.search(argument) and not _stands_in(value, self._looked_up)
        return "steering/guessed" if is_guess else None

    def is_repeat(self, call: Call) -> bool:
        """A failed call may be tried again once another has succeeded, and a read once a write has."""
        earlier = None
        for outcome in self._conversation.outcomes:
            if outcome.call.same_as(call):
                earlier = outcome
            elif earlier and earlier.status != "rejected" and outcome.status == "succeeded":
                is_stale = call.name in self._tools.read_only and outcome.call.name not in self._tools.read_only
                earlier = None if earlier.status == "failed" or is_stale else earlier
        return earlier is not None


def _stands_in(value: str, text: str) -> bool:
    """Whether it is there as a whole, in any case, with or without blanks and hyphens."""
    pattern = "[ -]?".join(map(re.escape, re.sub("[ -]", "", value)))
    return bool(re.search(rf"(?<![a-z0-9]){pattern}(?![a-z0-9])", text, re.IGNORECASE))
