"""The words that a request shares with the tools. A model this small overlooks them in a long menu."""

import re
from collections import Counter
from collections.abc import Mapping

_COMMON = frozenset(
    "the of to is are and for by with from that this it you my what which who how please".split()  # noqa: SIM905
)
_TOO_VAGUE = _COMMON | {"get", "all", "about", "say", "says", "such", "their", "they", "user", "there", "when", "can"}
_STEM = 5
_PER_WORD, _MOST = 2.0, 5.0
_ASKING = re.compile(r"\?|\b(what|which|who|when|where|how|tell|show|summari[sz]e|search)\b", re.IGNORECASE)
_DAY = re.compile(r"\b((mon|tues|wednes|thurs|fri|satur|sun)day|tomorrow)\b")
_FILE = re.compile(r"\w\.(txt|md|csv|log|pdf|docx|xlsx|jpe?g|png)\b", re.IGNORECASE)
_NEXT_CLAUSE = re.compile(r"(?:(?:[,.;?!]|\band|\bthen|\balso|\bplease)\s+)+", re.IGNORECASE)


def is_english(text: str) -> bool:
    return not _COMMON.isdisjoint(text.lower().split(maxsplit=6)[:6])


def asks(request: str) -> bool:
    """Whether it asks to be told something."""
    return bool(_ASKING.search(request))


def names_a_file(request: str) -> bool:
    return bool(_FILE.search(request))


def stems(text: str) -> set[str]:
    words = re.findall(r"[^\W\d_]{3,}|@", _DAY.sub("day", text.lower()))
    return {word.removesuffix("s")[:_STEM] for word in words if word not in _TOO_VAGUE}


def leanings(request: str, tools: Mapping[str, set[str]]) -> dict[str, float]:
    """For each tool, what is added to the logarithm of its odds. A word that many tools have counts for less."""
    asked = stems(request)
    holders = Counter(stem for own in tools.values() for stem in own & asked)
    return {
        name: min(_MOST, sum(_PER_WORD / holders[stem] ** 0.5 for stem in own & asked)) for name, own in tools.items()
    }


def left_to_do(request: str, verbs: set[str]) -> str:
    """The request from the first later clause that opens with one of these stems, as in "… and save it"."""
    rests = (request[joint.end() :] for joint in _NEXT_CLAUSE.finditer(request))
    return next((rest for rest in rests if stems(rest.partition(" ")[0]) & verbs), "")
