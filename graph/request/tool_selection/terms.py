"""Turns a request, or a part of a tool's definition, into the English words and terms by which the two are matched."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from handrail.base.words import STOP_WORDS, Language, language_of, stem, stems, words

_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_SPELLINGS = (("ph", "f"), ("th", "t"), ("sch", "sh"), ("k", "c"), ("z", "c"), ("y", "i"), ("ä", "a"), ("ö", "o"))
_COURTESIES = frozenset(words("hello hi hey thanks thank yes no ok okay great hallo danke dank vielen ja nein gern"))
_SUM = re.compile(
    r"[\d)] ?(?:[*\u00d7+^÷]|plus|minus|times|divided by|mal|hoch|(?:geteilt )?durch) ?[\d(]", re.IGNORECASE
)
_SYNONYM, _TRANSLATION, _ALIKE = 0.5, 0.9, 0.6
_LEAST_LIKENESS = 0.55
_SHORTEST_PART, _LONGEST_WORD = 3, 40


class Word(NamedTuple):
    english: list[str]
    """Its translations, or else the word itself."""
    terms: dict[str, float]
    """The stems that it may stand for, each with how sure that is."""


def telling(text: str) -> tuple[list[str], Language]:
    """The words that say something. `getHTTPStatus` and `get_http_status` give the same."""
    found = words(_HUMP.sub(" ", text))
    language = language_of(found)
    kept = [word for word in found if word not in STOP_WORDS[language] and not word.isdigit()]
    return [word for word in kept if len(word) <= _LONGEST_WORD], language


def with_translations(text: str) -> list[str]:
    """For a definition. One that is written in German can be found in either language."""
    found, language = telling(text)
    parts = [part for word in found for part in _parts(stem(word, "german"))] if language == "german" else []
    return [*found, *(meaning for part in parts for meaning in _glossary("german").get(part, ())[:2])]


class Vocabulary:
    """The terms of all definitions, to be reached from the words of a request."""

    def __init__(self, terms: Collection[str]) -> None:
        self._holding: dict[str, list[str]] = defaultdict(list)
        self._sizes: dict[str, int] = {}
        for term in terms:
            self._sizes[term] = len(grams := _grams(term))
            for gram in grams:
                self._holding[gram].append(term)

    def read(self, request: str) -> list[Word]:
        found, language = telling(request)
        found = [word for word in found if word not in _COURTESIES]
        if _SUM.search(request):  # "What is 17 * 23?" has no word to go by
            found += ["calculate", "arithmetic", "expression"]
        return [part for word in dict.fromkeys(found) for part in self._read(word, language)]

    def _read(self, word: str, language: Language) -> Iterator[Word]:
        """The word, and each part of it if it is a German compound."""
        term = stem(word, "english")
        known = term in self._sizes
        terms = self._alike(term, _ALIKE if known else _TRANSLATION)
        terms |= _terms(_glossary("english").get(term, []), _SYNONYM) | {term: 1.0}
        parts = _parts(stem(word, "german"))
        # A request of a few words does not show its language.
        if language == "english" and (known or not _is_german(stem(word, "german"), parts)):
            parts = []
        if len(parts) == 1:
            meanings = _glossary("german")[parts[0]]
            yield Word(meanings[:2], terms | _terms(meanings, _TRANSLATION) | {term: 1.0})
            return
        yield Word([] if parts else [word], terms)
        for part in parts:
            meanings = _glossary("german").get(part, [])
            yield Word(meanings[:2] or [part], _terms(meanings, _TRANSLATION) or self._alike(part, _TRANSLATION))

    def _alike(self, term: str, sureness: float) -> dict[str, float]:
        """Terms spelt much the same: other forms of the word, typing errors, and words that languages share."""
        grams = _grams(term)
        shared = Counter(other for gram in grams for other in self._holding.get(gram, ()))
        likeness = {other: 2 * count / (len(grams) + self._sizes[other]) for other, count in shared.items()}
        return {other: share * sureness for other, share in likeness.items() if share >= _LEAST_LIKENESS}


def _terms(english: list[str], sureness: float) -> dict[str, float]:
    return dict.fromkeys(stems(english, "english"), sureness)


def _grams(term: str) -> set[str]:
    for written, plain in _SPELLINGS:
        term = term.replace(written, plain)
    return {f" {term}"[at : at + 3] for at in range(len(term) - 1)} if len(term) > 3 else set()


def _is_german(word: str, parts: list[str]) -> bool:
    """Short words and parts turn up in English by chance."""
    return len(word) > _SHORTEST_PART and all(len(p) > _SHORTEST_PART and p in _glossary("german") for p in parts)


def _parts(word: str) -> list[str]:
    """A German stem as stems of the glossary, and what is left over. Empty if it holds none of them."""
    known = _glossary("german")
    # The stemmer leaves the marks of a verb, as in "zeigt" and "gebucht".
    for form in (word, word.removesuffix("t"), word.removesuffix("t").removeprefix("ge")):
        if form in known:
            return [form]
    for size in reversed(range(_SHORTEST_PART, len(word) - _SHORTEST_PART + 1)):
        for part, rest in ((word[-size:], word[:-size]), (word[:size], word[size:].removeprefix("s"))):
            if (part := stem(part, "german")) not in known:
                continue
            if size > _SHORTEST_PART:
                return [part, *(_parts(stem(rest, "german")) or [rest])]
            if (other := stem(rest, "german")) in known:
                return [part, other]
    return []


@cache
def _glossary(language: Language) -> dict[str, list[str]]:
    """For each stem of that language, the English words that it can mean, the likeliest first."""
    lines: dict[str, list[list[str]]] = defaultdict(list)
    for line in files(__package__).joinpath("glossary.txt").read_text(encoding="utf-8").splitlines():
        english, _, german = line.partition("#")[0].replace("=", ":").partition(":")
        keys = german if language == "german" else "" if "=" in line else english
        for key in dict.fromkeys(stems(words(keys), language)):
            lines[key].append(words(english))
    return {
        key: [*(first for first, *_ in senses), *(word for _, *rest in senses for word in rest)]
        for key, senses in lines.items()
    }
