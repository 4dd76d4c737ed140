"""Judges a drafted call by two things together: whether its values stand in the conversation, and the model's doubt.

A derived value ("EUR" for euros, 0.05 for 5%) is missing from the text, but the model is sure of it. An invented one
is missing, and the model could as well have written another. docs/accuracy.md says how the thresholds were found.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from handrail.models.steering.draft import Argument, Drafted
from handrail.models.steering.engine import Schema
from handrail.models.steering.evidence import Evidence

NO_CALL, _WILLING, EAGER = -0.5, 2.9, 4.4
"""Steps of a draft's lead. Below the first, the reply is an answer."""

_HUNCH, _GUESS, _WILD_GUESS, _FANCY = 0.45, 0.65, 1.5, 2.0
_ROOTED_FILE = re.compile(r"/(.+\.\w+)")
_UNSURE_NAME = 0.4
_LEAD_PER_DOUBT = 1.5
_PROSE = 5
"""Words from which a text counts as composed, like the body of a mail, rather than as a fact."""


def invented(call: Drafted, schema: Schema, evidence: Evidence, lead: float) -> list[str]:
    """The required arguments that the model made up, if they are half of them and outweigh its will to call."""
    required = _required(call, schema)
    made_up = [each for each in required if _is_baseless(each, schema, evidence) and not _is_choice(each, schema)]
    doubt = sum(each.doubt for each in made_up)
    if doubt < _GUESS or 2 * len(made_up) < len(required) or lead - _LEAD_PER_DOUBT * doubt >= _WILLING:
        return []
    return [each.name for each in made_up]


def lacks_subject(call: Drafted, schema: Schema, evidence: Evidence) -> list[str]:
    """The same for a call without a draft's lead: its first required argument, if that is a wild guess."""
    return [
        each.name
        for each in _required(call, schema)[:1]
        if each.doubt >= _WILD_GUESS and _is_baseless(each, schema, evidence) and not _is_choice(each, schema)
        if not evidence.has_a_word_of(each.value)
    ]


def without_guesses(call: Drafted, schema: Schema, evidence: Evidence) -> Drafted:
    """An optional argument that the model made up is left to its default."""
    # Where nothing else ties the call to the request, the value may be its subject, translated.
    most = _GUESS if any(evidence.hints_at(each.value) for each in call.arguments) else _WILD_GUESS
    required = _required(call, schema)
    kept = (
        each
        for each in call.arguments
        if each in required or each.doubt + each.hesitation < most or not _is_baseless(each, schema, evidence)
    )
    return replace(call, arguments=tuple(kept))


def without_added_roots(call: Drafted, evidence: Evidence) -> Drafted:
    """The model likes to put a slash before the name of a file."""

    def is_rooted(value: object) -> bool:
        name = _ROOTED_FILE.fullmatch(value) if isinstance(value, str) else None
        return bool(name and evidence.quotes(name[1]) and not evidence.quotes(value))

    arguments = (replace(each, value=each.value[1:]) if is_rooted(each.value) else each for each in call.arguments)
    return replace(call, arguments=tuple(arguments))


def stands(calls: Sequence[Drafted], lead: float, evidence: Evidence) -> bool:
    """Whether a draft needs no second opinion. A request for several calls has a smaller lead, yet is seldom idle."""
    first = calls[0]
    if first.doubt >= _UNSURE_NAME and all(call.name == first.name for call in calls):
        return False
    if len(calls) > 1:
        return lead >= _WILLING
    return lead >= EAGER and all(each.doubt < _WILD_GUESS or evidence.quotes(each.value) for each in first.arguments)


def needs_results(call: Drafted, schema: Schema, evidence: Evidence) -> bool:
    """Whether a call that follows another tool's seems to stand on results that the model has not seen."""
    return any(
        each.doubt >= (_WILD_GUESS if evidence.quotes(each.value) else 1)
        or (not evidence.hints_at(each.value) and _is_computed(each))
        for each in _required(call, schema)
    )


def _is_computed(argument: Argument) -> bool:
    """A number that the model is sure of is a conversion, such as from feet to inches, unless it stands in a text."""
    has_digits = bool(re.search(r"[1-9]\d*[1-9]", str(argument.value)))
    return has_digits and (isinstance(argument.value, str) or argument.doubt >= _HUNCH)


def _required(call: Drafted, schema: Schema) -> list[Argument]:
    return [each for each in call.arguments if each.name in schema.get("required", ())]


def _is_baseless(argument: Argument, schema: Schema, evidence: Evidence) -> bool:
    is_prose = isinstance(argument.value, str) and len(argument.value.split()) >= _PROSE
    is_default = ("default", argument.value) in _about(argument, schema).items()
    if is_prose or is_default or evidence.quotes(argument.said) or evidence.has_a_number_of(argument.value):
        return False
    return argument.doubt >= _FANCY or not evidence.hints_at(argument.value)


def _is_choice(argument: Argument, schema: Schema) -> bool:
    return isinstance(argument.value, bool) or not _about(argument, schema).keys().isdisjoint(("enum", "const", "$ref"))


def _about(argument: Argument, schema: Schema) -> Schema:
    about = schema.get("properties", {}).get(argument.name)
    return about if isinstance(about, dict) else {}
