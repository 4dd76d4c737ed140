"""Turns requests and tool definitions into English search terms, with synonyms and German translations."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from handrail.base.words import STOP_WORDS, Language, language_of, stem, stems, words

_CAMEL_CASE = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_SPELLINGS = (("ph", "f"), ("th", "t"), ("sch", "sh"), ("k", "c"), ("z", "c"), ("y", "i"), ("ä", "a"), ("ö", "o"))
_COURTESIES = frozenset(words("hello hi hey thanks thank yes no ok okay great hallo danke dank vielen ja nein gern"))
_ARITHMETIC = re.compile(
    r"[\d)] ?(?:[*\u00d7+^÷]|plus|minus|times|divided by|mal|hoch|(?:geteilt )?durch) ?[\d(]", re.IGNORECASE
)
_SYNONYM, _TRANSLATION, _FUZZY = 0.5, 0.9, 0.6
_MIN_SIMILARITY = 0.55
_MIN_PART_CHARS, _MAX_WORD_CHARS = 3, 40


class Word(NamedTuple):
    english: list[str]
    """Its translations, or else the word itself."""
    terms: dict[str, float]
    """The stems that it may match, each with a confidence."""


def content_words(text: str) -> tuple[list[str], Language]:
    """Return the words of a text without stop words, and its language. camelCase and snake_case are split."""
    found = words(_CAMEL_CASE.sub(" ", text))
    language = language_of(found)
    kept = [word for word in found if word not in STOP_WORDS[language] and not word.isdigit()]
    return [word for word in kept if len(word) <= _MAX_WORD_CHARS], language


def with_translations(text: str) -> list[str]:
    """Return a definition's words, and English translations of German ones so that both languages match."""
    found, language = content_words(text)
    parts = [part for word in found for part in _split_compound(stem(word, "german"))] if language == "german" else []
    return [*found, *(meaning for part in parts for meaning in _glossary("german").get(part, ())[:2])]


class Vocabulary:
    """The terms of all tool definitions, with a trigram index for fuzzy matching."""

    def __init__(self, terms: Collection[str]) -> None:
        self._terms_by_trigram: dict[str, list[str]] = defaultdict(list)
        self._trigram_counts: dict[str, int] = {}
        for term in terms:
            self._trigram_counts[term] = len(grams := _trigrams(term))
            for gram in grams:
                self._terms_by_trigram[gram].append(term)

    def expand(self, request: str) -> list[Word]:
        found, language = content_words(request)
        found = [word for word in found if word not in _COURTESIES]
        if _ARITHMETIC.search(request):  # "What is 17 * 23?" has no word to go by
            found += ["calculate", "arithmetic", "expression"]
        return [part for word in dict.fromkeys(found) for part in self._expand_word(word, language)]

    def _expand_word(self, word: str, language: Language) -> Iterator[Word]:
        """Yield the word's terms, and those of each part if it is a German compound."""
        term = stem(word, "english")
        known = term in self._trigram_counts
        terms = self._fuzzy_matches(term, _FUZZY if known else _TRANSLATION)
        terms |= _terms(_glossary("english").get(term, []), _SYNONYM) | {term: 1.0}
        parts = _split_compound(stem(word, "german"))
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
            yield Word(
                meanings[:2] or [part], _terms(meanings, _TRANSLATION) or self._fuzzy_matches(part, _TRANSLATION)
            )

    def _fuzzy_matches(self, term: str, confidence: float) -> dict[str, float]:
        """Return terms with a similar spelling: inflections, typos and cognates."""
        grams = _trigrams(term)
        shared = Counter(other for gram in grams for other in self._terms_by_trigram.get(gram, ()))
        similarity = {other: 2 * count / (len(grams) + self._trigram_counts[other]) for other, count in shared.items()}
        return {other: share * confidence for other, share in similarity.items() if share >= _MIN_SIMILARITY}


def _terms(english: list[str], confidence: float) -> dict[str, float]:
    return dict.fromkeys(stems(english, "english"), confidence)


def _trigrams(term: str) -> set[str]:
    for written, plain in _SPELLINGS:
        term = term.replace(written, plain)
    return {f" {term}"[at : at + 3] for at in range(len(term) - 1)} if len(term) > 3 else set()


def _is_german(word: str, parts: list[str]) -> bool:
    """Whether all parts are in the German glossary, and too long to occur in English by chance."""
    return len(word) > _MIN_PART_CHARS and all(len(p) > _MIN_PART_CHARS and p in _glossary("german") for p in parts)


def _split_compound(word: str) -> list[str]:
    """Split a German stem into glossary stems and a remainder. Return nothing if it contains none."""
    known = _glossary("german")
    # The stemmer leaves the marks of a verb, as in "zeigt" and "gebucht".
    for form in (word, word.removesuffix("t"), word.removesuffix("t").removeprefix("ge")):
        if form in known:
            return [form]
    for size in reversed(range(_MIN_PART_CHARS, len(word) - _MIN_PART_CHARS + 1)):
        for part, rest in ((word[-size:], word[:-size]), (word[:size], word[size:].removeprefix("s"))):
            if (part := stem(part, "german")) not in known:
                continue
            if size > _MIN_PART_CHARS:
                return [part, *(_split_compound(stem(rest, "german")) or [rest])]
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
