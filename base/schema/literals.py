"""Reads values as models write them: JSON, Python literals, or Gemma's notation. Nothing is ever completed."""

import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

MAX_NESTING = 64
TOO_DEEP = f"nested more than {MAX_NESTING} deep"
UNFINISHED = "it stops before its end"
SURPLUS = re.compile(r"[}\]](?:\s{0,8}[}\]]){0,8}+(?=[ \t]{0,8}(?:[<\r\n]|```|\[[A-Z/]|\Z))")
"""Closing brackets after a complete value, with no more of the value behind them."""

_SPACE = re.compile(r"\s*+")
_COMMENTS = re.compile(r"(?:\s++|(?://|#)[^\n]*+|/\*(?:[^*]|\*(?!/))*+(?:\*/)?)*+")
_NUMBER = re.compile(r"-?(?:0|[1-9]\d*+)(\.\d++)?+([eE][+-]?\d++)?+(?![\w.-])", re.ASCII)
_CONSTANT = re.compile(r"(?:true|false|null|none)\b", re.IGNORECASE)
_KEY = re.compile(r"[\w$-]++")
_WORDS = re.compile(r"[^\W\d][^,:{}\[\]<>\n]*+")
_QUOTE = re.compile(r"""\"\"\"|'''|["'“]|<escape>|<\|"\|>""")
_STRINGS = {
    quote: re.compile(rf"((?:[^\\{end[0]}]++|\\.|(?!{end}){end[0]})*+){end}", re.DOTALL)
    for quote, end in {'"': '"', "'": "'", '"""': '"""', "'''": "'''", "“": "”"}.items()
}
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|.)", re.DOTALL)
_STRAY = {"}": re.compile(r"](?=\s{0,40}})"), "]": re.compile(r"}(?=\s{0,40}(?:]|,\s{0,40}\{))")}
"""A surplus bracket of the other kind, before the one that is due."""
_LETTERS = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f"}


class ParseError(ValueError):
    """The text is malformed or incomplete."""


class Cursor:
    """A position in a text. It only moves forward and stays where parsing failed, so no text is parsed twice."""

    def __init__(self, text: str, position: int = 0) -> None:
        self.text = text
        self.position = position

    @property
    def at_end(self) -> bool:
        self.take(_SPACE)
        return self.position == len(self.text)

    def peek(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Match after any white space, without consuming the match."""
        return None if self.at_end else pattern.match(self.text, self.position)

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.position):
            self.position = found.end()
        return found

    def accept(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Like `take`, after any white space."""
        return None if self.at_end else self.take(pattern)

    def skip(self, literal: str) -> bool:
        if found := not self.at_end and self.text.startswith(literal, self.position):
            self.position += len(literal)
        return found

    def expect(self, literal: str) -> None:
        if not self.skip(literal):
            raise self.missing(literal)

    def missing(self, what: str) -> ParseError:
        if self.at_end:
            return ParseError(UNFINISHED)
        return ParseError(f"expected {what} before {self.text[self.position : self.position + 20]!r}")

    def until(self, end: re.Pattern[str]) -> tuple[str, re.Match[str]]:
        """Consume through `end`. Return the text before it, and its match."""
        if not (found := end.search(self.text, self.position)):
            raise self._ran_out()
        text, self.position = self.text[self.position : found.start()], found.end()
        return text, found

    def value(self, depth: int = 0, *, words: bool = False) -> Any:
        """Parse one value. With `words`, a string needs no quotes."""
        if depth >= MAX_NESTING:
            raise ParseError(TOO_DEEP)
        self.take(_COMMENTS)
        if quote := self.take(_QUOTE):
            return self._string(quote[0])
        if self.skip("{"):
            return unique((self._key(), self.value(depth + 1, words=words)) for _ in self.items("}"))
        if self.skip("["):
            return [self.value(depth + 1, words=words) for _ in self.items("]")]
        if self.skip("("):
            return [self.value(depth + 1) for _ in self.items(")")]
        if number := self.take(_NUMBER):
            if len(number[0]) > 4000:  # Python refuses to convert it
                raise ParseError("a number is too long")
            return finite(number[0]) if number.lastindex else int(number[0])
        if constant := self.take(_CONSTANT):
            return {"true": True, "false": False}.get(constant[0].lower())
        if words and (bare := self.take(_WORDS)):
            return bare[0].rstrip()
        raise self.missing("a value")

    def items(self, end: str) -> Iterator[None]:
        """Yield at each item of a comma-separated list, for the caller to parse it."""
        while True:
            self.take(_COMMENTS)
            if self.skip(end):
                return
            yield
            self.take(_COMMENTS)
            if end in _STRAY:
                self.take(_STRAY[end])
            if not self.skip(","):
                return self.expect(end)

    def _key(self) -> str:
        if quote := self.take(_QUOTE):
            key = self._string(quote[0])
        elif bare := self.take(_KEY):
            key = bare[0]
        else:
            raise self.missing("a name")
        self.expect(":")
        return key

    def _string(self, quote: str) -> str:
        if quote not in _STRINGS:  # Gemma's, which know no escapes
            return self.until(re.compile(re.escape(quote)))[0]
        if not (body := self.take(_STRINGS[quote])):
            raise self._ran_out()
        return _unescaped(body[1]) if "\\" in body[1] else body[1]

    def _ran_out(self) -> ParseError:
        self.position = len(self.text)
        return ParseError(UNFINISHED)


def literal(text: str) -> Any:
    """Parse a text that holds exactly one value, or raise `ParseError`."""
    cursor = Cursor(text)
    value = cursor.value()
    if not cursor.at_end:
        raise cursor.missing("the end")
    return value


def unique(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for name, value in pairs:
        if result.setdefault(name, value) is not value and result[name] != value:
            raise ParseError(f"{name!r} is given twice, with different values")
    return result


def finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ParseError(f"{text} is not a finite number")
    return number


def _unescaped(text: str) -> str:
    """Decode escapes. A backslash that escapes nothing stays, as in a regular expression."""

    def character(escape: re.Match[str]) -> str:
        code = escape[1]
        if len(code) > 1:
            return chr(int(code[1:], 16))
        return code if code in "\\/\"'" else _LETTERS.get(code, escape[0])

    stray = {code for code in _ESCAPE.findall(text) if len(code) == 1} - set("\\/\"'")
    if stray & _LETTERS.keys() and stray - _LETTERS.keys():  # C:\Users\new may or may not hold a line break
        raise ParseError("a backslash in a string has to be doubled")
    try:
        return _ESCAPE.sub(character, text).encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeDecodeError:
        raise ParseError("a string holds half of a character") from None
