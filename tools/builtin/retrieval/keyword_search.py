"""Ranks passages by their words, with BM25.

Each word is kept as its English and as its German stem, since documents mix languages and a query is too short to
tell its own.
"""

import re
from collections.abc import Iterable
from itertools import chain, pairwise
from sqlite3 import Connection

from handrail.base.words import QUESTION_WORDS, STOP_WORDS, language_of, stem, stems, words

MAX_QUERY_WORDS = 32
_CANDIDATES = 200
_VARIANT_WEIGHT = 0.6
"""The weight of a match on a compound or participle, where the word itself has 1."""
_MIN_PART = 4
_MIN_COMPOUND = 7
_MAX_COMPOUND = 64
_COMPOUNDS_PER_STEM = 40
_CJK = re.compile("[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]{2,}")
_PARTICIPLE = re.compile(r"(?:ge)?(\w{4,}?)e?t(?:e[mnrs]?)?")


def add(database: Connection, passage: int, text: str) -> None:
    found = _words(text)
    english, german = stems(found, "english"), stems(found, "german")
    row = (passage, " ".join(english), " ".join(german))
    database.execute("INSERT INTO terms (rowid, english, german) VALUES (?, ?, ?)", row)
    database.executemany("INSERT OR IGNORE INTO long_stems VALUES (?)", zip(_long(german)))


def remove(database: Connection, passages: Iterable[int]) -> None:
    gone: set[str] = set()
    for passage in passages:
        gone |= _long(database.execute("SELECT german FROM terms WHERE rowid = ?", [passage]).fetchone()[0].split())
        database.execute("DELETE FROM terms WHERE rowid = ?", [passage])
    unused = [each for each in gone if not _occurs(database, each)]
    database.executemany("DELETE FROM long_stems WHERE stem = ?", zip(unused))


def rank(database: Connection, query: str) -> dict[int, float]:
    """Score passages from 0 to 1. Only a passage with all of the query's words can reach 1."""
    found = _words(query)
    stop_words = STOP_WORDS[language_of(found)] | QUESTION_WORDS
    wanted = list(dict.fromkeys([word for word in found if word not in stop_words] or found))[:MAX_QUERY_WORDS]
    if not wanted:
        return {}
    exact = [_any([f'english:"{stem(word, "english")}"', _german(stem(word, "german"))]) for word in wanted]
    variants = [_variants(database, word) for word in wanted]
    phrases = [f'english:"{one} {other}"' for one, other in pairwise(stems(wanted, "english"))]
    best = "SELECT rowid, -rank FROM terms WHERE terms MATCH ? ORDER BY rank LIMIT ?"
    scores: dict[int, float] = dict(database.execute(best, [_any([*exact, *chain(*variants), *phrases]), _CANDIDATES]))

    def matching(expressions: list[str]) -> list[int]:
        among = f"SELECT rowid FROM terms WHERE terms MATCH ? AND +rowid IN ({','.join(map(str, scores))})"
        return [passage for (passage,) in database.execute(among, [_any(expressions)])] if expressions else []

    # By BM25 alone, one rare word would outweigh all the others together.
    coverage = dict.fromkeys(scores, 0.0)
    for word, forms in zip(exact, variants, strict=True):
        for passage, weight in (
            dict.fromkeys(matching(forms), _VARIANT_WEIGHT) | dict.fromkeys(matching([word]), 1)
        ).items():
            coverage[passage] += weight / len(wanted)
    top = max(scores.values(), default=1)
    return {passage: (1 + score / top) / 2 * coverage[passage] for passage, score in scores.items()}


def _variants(database: Connection, word: str) -> list[str]:
    """Return FTS5 expressions for the German participles, compounds and parts of a word, which stemming misses."""
    root = stem(word, "german")
    if not word.isalpha() or not _MIN_PART <= len(root) <= _MAX_COMPOUND:
        return []
    # The stemmer does not join gekündigt to kündigen and Kündigung.
    roots, participles = {root}, []
    if word.endswith(("en", "ern", "eln", "ung")):
        base = re.sub("(ungen|ung|en|n)$", "", word)
        participles = stems([start + base + end for start in ("", "ge") for end in ("t", "et", "en")], "german")
    if len(word) >= _MIN_COMPOUND and (participle := _PARTICIPLE.fullmatch(word)):
        roots |= set(stems([participle[1] + "en", participle[1] + "ung"], "german"))
    compounds = [compound for each in roots for compound in _compounds(database, each)]
    forms = list(map(_german, sorted({*roots, *participles, *compounds} - {root})))
    parts = _parts(database, word)
    return [*forms, f"({' AND '.join(map(_german, parts))})"] if parts else forms


def _compounds(database: Connection, root: str) -> list[str]:
    """Find indexed compounds with this stem: Frist finds Kündigungsfrist. A short stem must be at either end."""
    patterns = [f"*{root}*"] * 2 if len(root) > _MIN_PART + 1 else [f"{root}???*", f"*???{root}"]
    query = "SELECT stem FROM long_stems WHERE stem GLOB ? OR stem GLOB ? ORDER BY length(stem) LIMIT ?"
    return [each for (each,) in database.execute(query, [*patterns, _COMPOUNDS_PER_STEM])]


def _parts(database: Connection, word: str) -> list[str]:
    """Split a compound into the fewest indexed stems, so that Kündigungsfrist finds "Frist für die Kündigung"."""
    splits: dict[int, list[str]] = {0: []}
    word = word[:_MAX_COMPOUND]
    for end in range(_MIN_PART, len(word) + 1):
        for start in sorted(splits, key=lambda start: len(splits[start])):
            piece = word[start:end]
            if _MIN_PART <= len(piece) < len(word):
                roots = stems({piece, piece.removesuffix("s")}, "german")  # an s may join two parts
                if known := [root for root in sorted(roots) if _occurs(database, root)]:
                    splits[end] = [*splits[start], known[0]]
                    break
    return splits.get(len(word), [])


def _words(text: str) -> list[str]:
    """Split text into words. Chinese, Japanese and Korean are split into character bigrams."""
    return words(_CJK.sub(lambda run: f" {' '.join(map(''.join, pairwise(run[0])))} ", text.replace("\xad", "")))


def _long(roots: Iterable[str]) -> set[str]:
    return {root for root in roots if _MIN_COMPOUND <= len(root) <= _MAX_COMPOUND and root.isalpha()}


def _occurs(database: Connection, root: str) -> bool:
    return bool(database.execute("SELECT 1 FROM terms WHERE terms MATCH ? LIMIT 1", [_german(root)]).fetchone())


def _german(root: str) -> str:
    """Return an FTS5 expression for a German stem. It has only letters and digits, so quoting it is safe."""
    return f'german:"{root}"'


def _any(expressions: list[str]) -> str:
    return f"({' OR '.join(expressions)})"
