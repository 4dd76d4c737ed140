"""Whether a value comes from the conversation. It may also be derived, so this alone never rules one out."""

import re
from collections.abc import Iterator
from typing import Any

_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_WORD = re.compile(r"[^\W\d_]{4,}")
_STEM = 5


class Evidence:
    def __init__(self, text: str) -> None:
        self._text = _plain(text)
        self._words = set(re.findall(r"\w+|\S", self._text))
        # "1,500" is one number in English and German alike, but "[1,500]" may be two.
        found = _NUMBER.findall(text)
        self._numbers = {_digits(part) for number in found for part in (number, *number.split(","))}

    def quotes(self, value: Any) -> bool:
        """Every part of it stands in the text."""
        return all(map(self._quotes, _leaves(value)))

    def has_a_word_of(self, value: Any) -> bool:
        return any(not self._words.isdisjoint(re.findall(r"\w+", _plain(str(leaf)))) for leaf in _leaves(value))

    def has_a_word_from(self, beginning: str) -> bool:
        return any(word.startswith(_plain(beginning)) for word in self._words)

    def has_each_word_of(self, value: Any) -> bool:
        return all(set(re.findall(r"\w+", _plain(str(leaf)))) <= self._words for leaf in _leaves(value))

    def hints_at(self, value: Any) -> bool:
        """Some word or number of it does, so that "Munich, Germany" counts for "munich", and 0.05 for "5%"."""
        return self.has_a_number_of(value) or any(
            self._quotes(leaf) or any(word[:_STEM] in self._text for word in _WORD.findall(_plain(str(leaf))))
            for leaf in _leaves(value)
        )

    def has_a_number_of(self, value: Any) -> bool:
        return any(_digits(number) in self._numbers for leaf in _leaves(value) for number in _NUMBER.findall(str(leaf)))

    def _quotes(self, leaf: Any) -> bool:
        if isinstance(leaf, str):
            text = _plain(leaf)  # a letter or two stand in any text, so they have to be a word of it
            return bool(text) and (text in self._text if len(text) > 2 or not text.isascii() else text in self._words)
        return type(leaf) in (int, float) and _digits(repr(leaf).partition("e")[0]) in self._numbers


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list) and value:
        for part in value.values() if isinstance(value, dict) else value:
            yield from _leaves(part)
    else:
        yield value


def _plain(text: str) -> str:
    return " ".join(re.sub(r"[_-]", " ", text).casefold().split())


def _digits(number: str) -> str:
    """Without its scale, which a unit changes."""
    return re.sub(r"\D", "", number).strip("0")
