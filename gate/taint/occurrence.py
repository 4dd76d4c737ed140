"""Finds a value in a text as a whole, and not as a part of a longer value."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from decimal import Decimal
from functools import cache, cached_property

_CURRENCIES = "$€£¥₹₩₽₺₪"
_QUOTES = "\"'`*\u2018\u2019\u201a\u201c\u201d\u201e«»\u2039\u203a"
# Punctuation that can also stand inside a value, as in o'brien@example.com. It counts only next to a gap.
_OPENING = f"{_QUOTES}{_CURRENCIES}#@¿¡"
_CLOSING = f"{_QUOTES}{_CURRENCIES}.:!?)]}}%°"
_GAPS = ",;|<>…\u2013\u2014→、。「」『』【】《》\uff01\uff08\uff09\uff0c\uff1a\uff1b\uff1f"
MAX_PUNCTUATION = 8
_POSSESSIVE = re.compile(r"['\u2019]s\b")
UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3]")
"""Scripts that put no space between a word and an address or number."""
_URL = re.compile(r"(?<![a-z0-9])(?:[a-z][a-z0-9]{0,15}://|www\.)[^\s<>\"`|\]]+", re.IGNORECASE)
LIST_OF_URLS = re.compile(r"[,;](?=https?://)")
_DOMAIN = re.compile(r"(?<=@)[A-Za-z0-9.-]+")
_GROUPING = re.compile("['\u2019\u00a0\u2009\u202f]")
"""Thousands separators. A plain space is not one, since it may separate two numbers."""
_DIGITS = re.compile(rf"(?<![0-9])[-+\u2212]?[0-9]+(?:[.,][0-9]+|{_GROUPING.pattern}[0-9]{{3}}(?![0-9]))*")
_GERMAN_AMOUNT = re.compile(r"[-+\u2212]?[1-9][0-9]{0,2}\.[0-9]{3}(?:,-|\s?(?:€|euros?\b|eur\b))", re.IGNORECASE)
"""No price has three decimals there, so "1.200 Euro" is twelve hundred."""
_LIST_OF_DIGITS = re.compile(r"[0-9]+(?:,[0-9]+){2,}")
_UNITS = "euros?|eur|usd|gbp|chf|jpy|cny|cad|aud|inr|sek|nok|dkk|pln|kg|km|cm|mm|ml|min|h|x"
_UNIT_AFTER = re.compile(rf"{_UNITS}|[.,]-", re.IGNORECASE)
_UNIT_BEFORE = re.compile(r"(?:EUR|USD|GBP|CHF)$")
# Each spelling of a number, with its marks for thousands and for decimals. The first that fits counts.
_SPELLINGS = [
    (re.compile(r"(0|[1-9]\d*)(\.\d+)?"), ",", "."),
    (re.compile(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?"), ",", "."),
    (re.compile(r"(0|[1-9]\d*|[1-9]\d{0,2}(\.\d{3})+),\d+|[1-9]\d{0,2}(\.\d{3}){2,}"), ".", ","),
]
_MAX_NUMBER_LENGTH = 100
_QUOTE_PAIRS = ('""', "''", "``", "\u201c\u201d", "\u2018\u2019", "\u201e\u201c", "«»", "»«", "「」")
_LETTER = rf"[^\W{UNSPACED.pattern[1:-1]}]"
_SPACED_DIGITS = re.compile(r"(?<![\w.,:/])(?<!\w-)[1-9][0-9]{0,2}(?: [0-9]{3}(?![0-9]))+")

Value = str | Decimal | bool


@cache
def _quoted() -> re.Pattern[str]:
    """Compiled on first use, since that takes 30 ms."""
    # A mark between letters is an apostrophe. The text stops at a second opening mark, which keeps the search linear.
    pairs = map(tuple, _QUOTE_PAIRS)
    return re.compile("|".join(rf"(?<!{_LETTER}){a}(?:[^{a}{b}\n]|(?<={_LETTER}){b}(?=[a-z]))++{b}" for a, b in pairs))


class Text:
    """A text in which to search for whole values."""

    def __init__(self, text: str) -> None:
        self._text = text.removeprefix("\ufeff")

    def contains(self, value: Value) -> bool:
        if isinstance(value, bool):
            return any(map(self.contains, (str(value), str(value).lower())))
        if isinstance(value, Decimal):
            return value in self._numbers
        # Mail tools put a domain in lower case, and it is the same domain.
        if value not in self._text and (self._lowered is self._text or value not in self._lowered):
            return False
        return any(self._occurs_in(text, value) for text in {self._text, self._lowered})

    def _occurs_in(self, text: str, value: str) -> bool:
        return bool(value.strip()) and any(self._is_whole_value(at, at + len(value)) for at in _starts(value, text))

    def _is_whole_value(self, start: int, end: int) -> bool:
        return self._begins(start) and self._ends(end) and not (self._in_url(start) or self._in_url(end))

    def _begins(self, at: int) -> bool:
        text = self._text
        if at and UNSPACED.match(text[at - 1]) and text[at].isascii():
            return True
        for index in range(at - 1, max(at - MAX_PUNCTUATION, -1), -1):
            if self._is_gap(index) or (text[index] in "([{:=" and not self._joins_digits(index)):
                return True
            if text[index] not in _OPENING:
                return index < at - 1 and bool(UNSPACED.match(text[index])) and text[at - 1] != "@"
        return at < MAX_PUNCTUATION

    def _ends(self, at: int) -> bool:
        text = self._text
        if UNSPACED.match(text, at) and text[at - 1].isascii():
            return True
        if possessive := _POSSESSIVE.match(text, at):
            at = possessive.end()
        for index in range(at, at + MAX_PUNCTUATION):
            if index == len(text) or self._is_gap(index) or text.startswith(('":', "]("), index):
                return True
            if text[index] not in _CLOSING:
                return index > at and bool(UNSPACED.match(text[index])) and text[index - 1] != "."
        return False

    def _is_gap(self, index: int) -> bool:
        character = self._text[index]
        if character == "," and self._joins_digits(index):
            return _within(self._lists, index)
        return character.isspace() or character in _GAPS

    def _joins_digits(self, index: int) -> bool:
        """Whether the character is a separator between digits, as in 1,200 and 10:30."""
        text = self._text
        return text[index] in ",:" and text[index - 1 : index].isdigit() and text[index + 1 : index + 2].isdigit()

    def _in_url(self, at: int) -> bool:
        """Whether the position is inside a URL. A value there was chosen by whoever made the link."""
        return _within(self._urls, at)

    @cached_property
    def _lowered(self) -> str:
        lowered = with_lower_domains(self._text)
        return self._text if lowered == self._text else lowered

    @cached_property
    def _urls(self) -> list[tuple[int, int]]:
        found = _URL.finditer(LIST_OF_URLS.sub(" ", self._text))
        return [(url.start(), url.start() + len(strip_punctuation(url[0]))) for url in found]

    @cached_property
    def _lists(self) -> list[tuple[int, int]]:
        """The spans of lists such as 3,5,7, which cannot be read as one number."""
        runs = (run for run in _DIGITS.finditer(self._text) if _LIST_OF_DIGITS.fullmatch(run[0]))
        return [run.span() for run in runs if _number(run[0]) is None]

    @cached_property
    def _numbers(self) -> set[Decimal | None]:
        numbers: set[Decimal | None] = set()
        for run in _DIGITS.finditer(self._text):
            start, end = run.span()
            if unit := _UNIT_BEFORE.search(self._text, max(start - 3, 0), start):
                start = unit.start()
            if unit := _UNIT_AFTER.match(self._text, end):
                end = unit.end()
            if self._is_whole_value(start, end):
                listed = _within(self._lists, run.start() + 1)
                digits = run[0].replace(".", "") if _GERMAN_AMOUNT.match(self._text, run.start()) else run[0]
                numbers.update(map(_number, digits.split(",") if listed else [_GROUPING.sub("", digits)]))
        return numbers


class TypedText(Text):
    """A text that the user typed. A quotation is one value in it, and so are digits in groups, as in 1 200."""

    def _is_whole_value(self, start: int, end: int) -> bool:
        splits = any(_within(spans, at) for spans in self._units for at in (start, end))
        return not splits and super()._is_whole_value(start, end)

    @cached_property
    def _units(self) -> list[list[tuple[int, int]]]:
        quotes = []
        for found in _quoted().finditer(self._text):
            inner = found[0][1:-1]
            if len(inner.split()) > 1:
                quotes.append((found.end() - 1 - len(inner.lstrip()), found.start() + 1 + len(inner.rstrip(" .,!?"))))
        return [quotes, [found.span() for found in _SPACED_DIGITS.finditer(self._text)]]


def with_lower_domains(text: str) -> str:
    return _DOMAIN.sub(lambda domain: domain[0].lower(), text) if "@" in text else text


def _number(text: str) -> Decimal | None:
    digits = text.lstrip("-+\u2212")
    for spelling, thousands, point in _SPELLINGS if len(digits) <= _MAX_NUMBER_LENGTH else ():
        if spelling.fullmatch(digits):
            sign = "-" if text[0] in "-\u2212" else ""
            return Decimal(sign + digits.replace(thousands, "").replace(point, "."))
    return None


def strip_punctuation(url: str) -> str:
    """Strip the sentence's punctuation from the end of a URL."""
    text = re.search(r"[\u2013\u2014\u3000-\u303f\uff00-\uffef]|(?<=[A-Za-z0-9])[\u3040-\u9fff]", url)
    return url[: text.start() if text else None].rstrip(_CLOSING + _GAPS)


def _starts(value: str, text: str) -> Iterator[int]:
    start = text.find(value)
    while start >= 0:
        yield start
        start = text.find(value, start + 1 + len(value) // 100)  # long strides keep a long value's search linear


def _within(spans: list[tuple[int, int]], at: int) -> bool:
    index = bisect_right(spans, (at, 0)) - 1
    return index >= 0 and at < spans[index][1]
