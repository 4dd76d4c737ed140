"""Ranks passages by their words, with BM25.

Each word is kept as its English and as its German stem, since documents mix languages and a query is too short to
tell its own.
"""

import re
from collections.abc import Iterable
from itertools import chain, pairwise
from sqlite3 import Connection

from handrail.base.words import STOP_WORDS, language_of, stem, stems, words

MOST_WORDS = 32
_CANDIDATES = 200
_RELATIVE = 0.6
"""What a compound or a participle is worth beside the word itself."""
_SHORTEST_PART = 4
_SHORTEST_COMPOUND = 7
_LONGEST_COMPOUND = 64
_MOST_COMPOUNDS = 40
_QUESTIONS = {"when", "where", "many", "much", "wann", "wo", "warum", "viel", "viele", "steht"}
_UNSPACED = re.compile("[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]{2,}")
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


def ranking(database: Connection, query: str) -> dict[int, float]:
    """Scores of up to 1, which only a passage with all of the query's words reaches."""
    found = _words(query)
    filler = STOP_WORDS[language_of(found)] | _QUESTIONS
    wanted = list(dict.fromkeys([word for word in found if word not in filler] or found))[:MOST_WORDS]
    if not wanted:
        return {}
    itself = [_any([f'english:"{stem(word, "english")}"', _german(stem(word, "german"))]) for word in wanted]
    kin = [_relatives(database, word) for word in wanted]
    neighbours = [f'english:"{one} {other}"' for one, other in pairwise(stems(wanted, "english"))]
    best = "SELECT rowid, -rank FROM terms WHERE terms MATCH ? ORDER BY rank LIMIT ?"
    scores: dict[int, float] = dict(database.execute(best, [_any([*itself, *chain(*kin), *neighbours]), _CANDIDATES]))

    def having(expressions: list[str]) -> list[int]:
        among = f"SELECT rowid FROM terms WHERE terms MATCH ? AND +rowid IN ({','.join(map(str, scores))})"
        return [passage for (passage,) in database.execute(among, [_any(expressions)])] if expressions else []

    # By BM25 alone, one rare word would outweigh all the others together.
    share = dict.fromkeys(scores, 0.0)
    for word, relatives in zip(itself, kin, strict=True):
        for passage, worth in (dict.fromkeys(having(relatives), _RELATIVE) | dict.fromkeys(having([word]), 1)).items():
            share[passage] += worth / len(wanted)
    top = max(scores.values(), default=1)
    return {passage: (1 + score / top) / 2 * share[passage] for passage, score in scores.items()}


def _relatives(database: Connection, word: str) -> list[str]:
    """What German makes of a word, beyond its endings."""
    root = stem(word, "german")
    if not word.isalpha() or not _SHORTEST_PART <= len(root) <= _LONGEST_COMPOUND:
        return []
    # The stemmer does not join gekündigt to kündigen and Kündigung.
    roots, participles = {root}, []
    if word.endswith(("en", "ern", "eln", "ung")):
        base = re.sub("(ungen|ung|en|n)$", "", word)
        participles = stems([start + base + end for start in ("", "ge") for end in ("t", "et", "en")], "german")
    if len(word) >= _SHORTEST_COMPOUND and (participle := _PARTICIPLE.fullmatch(word)):
        roots |= set(stems([participle[1] + "en", participle[1] + "ung"], "german"))
    compounds = [compound for each in roots for compound in _compounds(database, each)]
    relatives = list(map(_german, sorted({*roots, *participles, *compounds} - {root})))
    parts = _parts(database, word)
    return [*relatives, f"({' AND '.join(map(_german, parts))})"] if parts else relatives


def _compounds(database: Connection, root: str) -> list[str]:
    """Frist finds Kündigungsfrist. A short root counts only at either end, since it is in many words by chance."""
    patterns = [f"*{root}*"] * 2 if len(root) > _SHORTEST_PART + 1 else [f"{root}???*", f"*???{root}"]
    query = "SELECT stem FROM long_stems WHERE stem GLOB ? OR stem GLOB ? ORDER BY length(stem) LIMIT ?"
    return [each for (each,) in database.execute(query, [*patterns, _MOST_COMPOUNDS])]


def _parts(database: Connection, word: str) -> list[str]:
    """Kündigungsfrist finds Frist für die Kündigung: the fewest stems of the index that make up the word."""
    splits: dict[int, list[str]] = {0: []}
    word = word[:_LONGEST_COMPOUND]
    for end in range(_SHORTEST_PART, len(word) + 1):
        for start in sorted(splits, key=lambda start: len(splits[start])):
            piece = word[start:end]
            if _SHORTEST_PART <= len(piece) < len(word):
                roots = stems({piece, piece.removesuffix("s")}, "german")  # an s may join two parts
                if known := [root for root in sorted(roots) if _occurs(database, root)]:
                    splits[end] = [*splits[start], known[0]]
                    break
    return splits.get(len(word), [])


def _words(text: str) -> list[str]:
    """Scripts that have no spaces are cut into pairs of signs."""
    return words(_UNSPACED.sub(lambda run: f" {' '.join(map(''.join, pairwise(run[0])))} ", text.replace("\xad", "")))


def _long(roots: Iterable[str]) -> set[str]:
    return {root for root in roots if _SHORTEST_COMPOUND <= len(root) <= _LONGEST_COMPOUND and root.isalpha()}


def _occurs(database: Connection, root: str) -> bool:
    return bool(database.execute("SELECT 1 FROM terms WHERE terms MATCH ? LIMIT 1", [_german(root)]).fetchone())


def _german(root: str) -> str:
    """A stem has only letters and digits, so in quotes it is never read as FTS5's syntax."""
    return f'german:"{root}"'


def _any(expressions: list[str]) -> str:
    return f"({' OR '.join(expressions)})"
