"""Points out descriptions that give a model too little to go by, and where models went wrong on them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations

from handrail.agent import Agent
from handrail.base.text import to_json
from handrail.base.words import stems
from handrail.evaluation.case import Case
from handrail.evaluation.lines import shown
from handrail.evaluation.results import Advice, Result
from handrail.tools import BUILTIN
from handrail.tools.definition.tool import AnyTool

_FILLER = """a all an and any are as at be by can do does for from given in is it its of on or some that the this to use
used when will with you your action call data do execute function general generic get handle helper info information
input item make manage misc needed operation perform process request result return run something stuff task thing
tbd todo tool useful utility value various work"""
_FEWEST_WORDS = 2
_LONG_ENOUGH = 3
_ALIKE = 0.8
_MOST_COMPARED = 300


def advise(cases: Sequence[Case], results: Sequence[Result] = (), agent: Agent | None = None) -> list[Advice]:
    """Only the user's own descriptions are judged: BFCL's and the built-in tools' are not theirs to change."""
    ours = {tool.source for tool in BUILTIN}
    offered = [agent.tools if agent else [], *(case.declared.values() for case in cases)]
    offers = dict.fromkeys(tuple(tool for tool in tools if tool.source not in ours) for tools in offered)
    own = {tool.name: tool for offer in offers for tool in offer}
    found = [
        *_confusions(own, results),
        *(advice for offer in offers for advice in _from_descriptions(offer)),
        *_stumbles(own, [result for result in results if result.fault]),
    ]
    return list({advice.text: advice for advice in found}.values())


def _from_descriptions(tools: Sequence[AnyTool]) -> Iterator[Advice]:
    """What can be seen without asking a model, in tools that are offered together."""
    for tool in tools:
        words, named = _words(tool.description), _words(tool.name)
        if len(words) < _FEWEST_WORDS or (words <= named and len(tool.description.split()) < _LONG_ENOUGH):
            problem = f"{tool.name} has a vague description ({shown(tool.description)})."
            yield Advice("vague", [tool.name], f"{problem} Say what it does, what it returns, and when to use it.")
    described = [(tool.name, _words(tool.description)) for tool in tools[:_MOST_COMPARED]]
    for (one, words), (other, others) in combinations(described, 2):
        if words and len(words & others) >= _ALIKE * len(words | others):
            text = f"{one} and {other} are described almost alike. Say in each when to use it, and when the other."
            yield Advice("alike", [one, other], text)


def _confusions(own: dict[str, AnyTool], results: Iterable[Result]) -> Iterator[Advice]:
    places: dict[tuple[str, str], list[Result]] = {}
    for result in results:
        for tools in dict.fromkeys(result.confused):
            places.setdefault(tools, []).append(result)
    for (wanted, called), where in sorted(places.items(), key=lambda item: -len(item[1])):
        text = f"{wanted} gets confused with {called}, which was called in its place {_times(where)}."
        fix = " Say in their descriptions how they differ." if wanted in own or called in own else ""
        yield Advice("confused", [wanted, called], text + fix)


def _stumbles(tools: dict[str, AnyTool], failures: Sequence[Result]) -> Iterator[Advice]:
    """One miss may be chance, so it takes two, unless an argument has no description at all."""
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
                yield Advice(kind, [name], f"{name} {problem} {_times(where)}. {fix}")
    for (name, argument), where in arguments.items():
        schema = tools[name].arguments.schema.get("properties", {}).get(argument) if name in tools else None
        if isinstance(schema, dict) and (len(where) > 1 or not schema.get("description")):
            fix = "Add its form and an example to its description." if schema.get("description") else "Describe it."
            yield Advice("argument", [name], f"{to_json(argument)} of {name} was wrong {_times(where)}. {fix}")


def _times(results: Sequence[Result]) -> str:
    ids = list(dict.fromkeys(result.id for result in results))
    count = "once" if len(results) == 1 else f"{len(results)} times"
    return f"{count} ({', '.join(ids[:3])}{', …' if len(ids) > 3 else ''})"


def _words(text: str) -> set[str]:
    """Those that carry meaning. In scripts without spaces, each character counts as one."""
    return _stems(text) - _FILLER_STEMS


def _stems(text: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)
    words = re.findall(r"[\u0e00-\u0eff\u3040-\u9fff]|[^\W_\u0e00-\u0eff\u3040-\u9fff]+", spaced.casefold())
    return set(stems(words, "english"))


_FILLER_STEMS = _stems(_FILLER)
