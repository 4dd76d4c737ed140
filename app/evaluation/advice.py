"""Advice on tool descriptions: vague or similar ones, and those that models often got wrong."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations

from handrail.agent import Agent
from handrail.base.text import to_json
from handrail.base.words import stems
from handrail.evaluation.case import Case
from handrail.evaluation.json_lines import short_json
from handrail.evaluation.results import Advice, Result
from handrail.tools import BUILTIN
from handrail.tools.definition.tool import AnyTool

_STOP_WORDS = """a all an and any are as at be by can do does for from given in is it its of on or some that the this to
use used when will with you your action call data do execute function general generic get handle helper info
information input item make manage misc needed operation perform process request result return run something stuff
task thing tbd todo tool useful utility value various work"""
_MIN_KEYWORDS = 2
_MIN_WORDS = 3
_MIN_SIMILARITY = 0.8
_MAX_COMPARED = 300


def advise(cases: Sequence[Case], results: Sequence[Result] = (), agent: Agent | None = None) -> list[Advice]:
    """Return advice on the user's own tools. They cannot change BFCL's or the built-in ones."""
    built_in = {tool.source for tool in BUILTIN}
    offered = [agent.tools if agent else [], *(case.declared.values() for case in cases)]
    offers = dict.fromkeys(tuple(tool for tool in tools if tool.source not in built_in) for tools in offered)
    own = {tool.name: tool for offer in offers for tool in offer}
    found = [
        *_confusions(own, results),
        *(advice for offer in offers for advice in _from_descriptions(offer)),
        *_repeated_faults(own, [result for result in results if result.fault]),
    ]
    return list({advice.text: advice for advice in found}.values())


def _from_descriptions(tools: Sequence[AnyTool]) -> Iterator[Advice]:
    """Find vague and similar descriptions among tools that are offered together."""
    for tool in tools:
        words, named = _keywords(tool.description), _keywords(tool.name)
        if len(words) < _MIN_KEYWORDS or (words <= named and len(tool.description.split()) < _MIN_WORDS):
            problem = f"{tool.name} has a vague description ({short_json(tool.description)})."
            yield Advice("vague", [tool.name], f"{problem} Say what it does, what it returns, and when to use it.")
    described = [(tool.name, _keywords(tool.description)) for tool in tools[:_MAX_COMPARED]]
    for (one, words), (other, others) in combinations(described, 2):
        if words and len(words & others) >= _MIN_SIMILARITY * len(words | others):
            text = f"{one} and {other} are described almost alike. Say in each when to use it, and when the other."
            yield Advice("alike", [one, other], text)


def _confusions(own: dict[str, AnyTool], results: Iterable[Result]) -> Iterator[Advice]:
    places: dict[tuple[str, str], list[Result]] = {}
    for result in results:
        for tools in dict.fromkeys(result.confused):
            places.setdefault(tools, []).append(result)
    for (wanted, called), where in sorted(places.items(), key=lambda item: -len(item[1])):
        text = f"{wanted} gets confused with {called}, which was called in its place {_occurrences(where)}."
        fix = " Say in their descriptions how they differ." if wanted in own or called in own else ""
        yield Advice("confused", [wanted, called], text + fix)


def _repeated_faults(tools: dict[str, AnyTool], failures: Sequence[Result]) -> Iterator[Advice]:
    """Find faults that occurred twice, as one may be chance. For an undescribed argument, one is enough."""
    missed: dict[str, list[Result]] = {}
    overused: dict[str, list[Result]] = {}
    arguments: dict[tuple[str, str], list[Result]] = {}
    for result in failures:
        expected, got = (Counter(call["tool"] for call in calls) for calls in (result.expected, result.got))
        for name in (expected - got) if result.fault in ("no call", "missing call") else ():
            missed.setdefault(name, []).append(result)
        for name in (got - expected) if result.fault in ("unwanted call", "extra call") else ():
            overused.setdefault(name, []).append(result)
        for wrong in dict.fromkeys(result.wrong_arguments):
            arguments.setdefault(wrong, []).append(result)
    for kind, places, problem, fix in (
        ("missed", missed, "was needed but not called", "Name in its description the requests that it serves."),
        ("overused", overused, "was called without need", "Say in its description when not to use it."),
    ):
        for name, where in places.items():
            if name in tools and len(where) > 1:
                yield Advice(kind, [name], f"{name} {problem} {_occurrences(where)}. {fix}")
    for (name, argument), where in arguments.items():
        schema = tools[name].arguments.schema.get("properties", {}).get(argument) if name in tools else None
        if isinstance(schema, dict) and (len(where) > 1 or not schema.get("description")):
            fix = "Add its form and an example to its description." if schema.get("description") else "Describe it."
            yield Advice("argument", [name], f"{to_json(argument)} of {name} was wrong {_occurrences(where)}. {fix}")


def _occurrences(results: Sequence[Result]) -> str:
    ids = list(dict.fromkeys(result.id for result in results))
    count = "once" if len(results) == 1 else f"{len(results)} times"
    return f"{count} ({', '.join(ids[:3])}{', …' if len(ids) > 3 else ''})"


def _keywords(text: str) -> set[str]:
    """Return the stems, without stop words. In scripts without spaces, each character counts as a word."""
    return _stems(text) - _STOP_STEMS


def _stems(text: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)
    words = re.findall(r"[\u0e00-\u0eff\u3040-\u9fff]|[^\W_\u0e00-\u0eff\u3040-\u9fff]+", spaced.casefold())
    return set(stems(words, "english"))


_STOP_STEMS = _stems(_STOP_WORDS)
