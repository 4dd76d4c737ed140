"""The words of a text in English or German, and their stems, for searching."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from typing import Any, Literal

from handrail.base.forks import Lock

Language = Literal["english", "german"]

_WORD = re.compile(r"[^\W_]+")
_ENGLISH = frozenset(
    re.findall(
        r"\w+",
        """a about also am an and any are as at be been but by can could d did do does for from had has have he her
        here him his how i if in into is it its just let ll m me my of on or our please re s she should so some t than
        that the their them then there these they this those to us ve was we were what which who whose why will with
        would you your""",
    )
)
_GERMAN = frozenset(
    re.findall(
        r"\w+",
        """aber als also am an auch auf aus bei beim bin bis bist bitte da dann das dass dein deine dem den denn der
        des dich die diese diesem diesen dieser dieses dir doch du ein eine einem einen einer eines er es etwas euch
        für gibt hab habe haben hast hat hatte ich ihm ihn ihr ihre ihren im in ins ist kann kannst können könntest
        mal man mein meine meinem meinen meiner meines mich mir mit möchte muss nach nicht noch nur ob oder schon sein
        seine sich sie sind so soll über um und uns unser unsere unserem unseren unserer vom von vor war waren was
        welche welchem welchen welcher welches wenn wer werden wie will wir wird wurde wurden würde zu zum zur""",
    )
)
STOP_WORDS: dict[Language, frozenset[str]] = {"english": _ENGLISH, "german": _GERMAN}
"""By language, since "war" and "die" mean something in English."""
QUESTION_WORDS = frozenset({"when", "where", "many", "much", "wann", "wo", "warum", "viel", "viele", "steht"})
"""Further stop words for a search of documents."""
_lock = Lock()


def words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def strip_accents(text: str) -> str:
    if text.isascii():
        return text
    return "".join(char for char in unicodedata.normalize("NFKD", text) if not unicodedata.combining(char))


def language_of(found: Iterable[str]) -> Language:
    """Guess the language from stop words and umlauts. The default is English."""
    lead = sum((word in _GERMAN or not set("äöü").isdisjoint(word)) - (word in _ENGLISH) for word in found)
    return "german" if lead > 0 else "english"


def stems(found: Iterable[str], language: Language) -> list[str]:
    with _lock:  # a stemmer is not thread-safe
        return list(_stemmer(language).stemWords(found))


def stem(word: str, language: Language) -> str:
    return stems([word], language)[0]


@cache
def _stemmer(language: Language) -> Any:
    import Stemmer  # type: ignore[import-not-found]

    return Stemmer.Stemmer(language)
