"""Formats a cell's value regardless of locale: numbers unrounded but with their unit, and dates as ISO."""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from typing import NamedTuple

from handrail.tools.builtin.documents.notation import Run, Script, join_runs
from handrail.tools.builtin.documents.symbol_fonts import translate_symbols

_LITERAL = re.compile(r'"[^"]*"|\\.|\[[^\]]*\]|[_*].')
_TOKEN = re.compile(rf"{_LITERAL.pattern}|General|E[+-]|.", re.IGNORECASE)
_ELAPSED = re.compile(r"\[(h+|m+|s+)\]", re.IGNORECASE)
_LOCAL_DATE_FORMATS = [*range(27, 37), *range(50, 59), *range(71, 82)]
"""Built-in formats of East Asian and Thai versions of Excel."""
_LOCAL_CURRENCY_FORMATS = [5, 6, 7, 8, 42, 44]
"""Built-in formats that show the currency of whoever opens the file."""


class Font(NamedTuple):
    name: str = ""
    script: Script = "baseline"
    struck: bool = False


class Style(NamedTuple):
    number_format: str = "General"
    font: Font = Font()


CellText = str | list[tuple[str, Font | None]]
"""A cell's text, or its runs. A run without a font has the cell's."""


def format_text(text: CellText, font: Font) -> str:
    if isinstance(text, str) and font.script == "baseline" and not font.struck:
        return translate_symbols(text, font.name)
    runs = [(text, font)] if isinstance(text, str) else [(piece, own or font) for piece, own in text]
    return join_runs(Run(translate_symbols(piece, own.name), own.script, own.struck) for piece, own in runs)


def builtin_format(number: int) -> str:
    """Return the code of a number format that a file uses without defining it."""
    from openpyxl.styles.numbers import BUILTIN_FORMATS

    if number in _LOCAL_DATE_FORMATS:
        return "yyyy-mm-dd"
    return "General" if number in _LOCAL_CURRENCY_FORMATS else BUILTIN_FORMATS.get(number, "General")


class NumberFormat(NamedTuple):
    is_date: bool = False
    is_duration: bool = False
    factor: int = 1
    mask: str = ""
    """Digits in a fixed pattern, as of a postcode or a telephone number. Each NUL stands for one digit."""
    prefix: str = ""
    unit: str = ""


def format_number(number: float, code: str, *, since_1904: bool) -> str:
    """Format a number by the code of its cell's number format."""
    form = _parse(code, negative=number < 0)
    with suppress(OverflowError, ValueError):  # a number that is no date stays a number
        if form.is_duration or (form.is_date and number < 0):
            return format_value(timedelta(days=number))
        if form.is_date:
            from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel

            return format_value(from_excel(number, MAC_EPOCH if since_1904 else WINDOWS_EPOCH))
    text = format_value(number * form.factor)
    if form.mask and text.isdecimal():
        first, *rest = form.mask.split("\0")
        text = text.zfill(len(rest))
        extra = len(text) - len(rest)
        return first + text[:extra] + "".join(map(str.__add__, text[extra:], rest, strict=False))
    return form.prefix + text + form.unit


def format_value(value: object) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return f"{value:.15g}" if abs(value) < 1e15 or abs(value) > 2**53 else str(int(value))
    if isinstance(value, datetime):
        return f"{value.date()} {format_value(value.time())}".removesuffix(" 00:00")
    if isinstance(value, timedelta):
        minutes, milliseconds = divmod(round(abs(value.total_seconds()) * 1000), 60_000)
        seconds = f"{milliseconds / 1000:06.3f}".removesuffix(".000")
        return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds}"
    if isinstance(value, time):
        return value.isoformat("milliseconds" if value.microsecond else "seconds" if value.second else "minutes")
    return value.isoformat() if isinstance(value, date) else str(value)


@lru_cache(256)
def _parse(code: str, *, negative: bool) -> NumberFormat:
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(code):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    tokens = sections[1 if negative and sections[1:] else 0]
    bare = "".join(token for token in tokens if len(token) == 1)
    if any(map(_ELAPSED.fullmatch, tokens)):
        return NumberFormat(is_duration=True)
    if re.search("[dmyhs]", bare, re.IGNORECASE):
        return NumberFormat(is_date=True)
    if "%" in bare:
        return NumberFormat(factor=100, unit="%")
    digits = [index for index, token in enumerate(tokens) if token.lower() in ("0", "#", "?", "general")]
    if not digits:
        return NumberFormat()
    if bare.count("0") > 1 and re.fullmatch(r"[0 ()+-]+", bare):
        return NumberFormat(mask="".join("\0" if token == "0" else _shown(token) for token in tokens).strip())
    before, after = ("".join(map(_shown, side)).strip(" ()-+") for side in (tokens[: digits[0]], tokens[digits[-1] :]))
    # With thousands scaled away, as in 0.0,,"M", or with conditions, the words do not describe the unrounded number.
    if re.search(r"[0#?],+(?![0#?,])", bare) or any(token.startswith(("[<", "[>", "[=")) for token in tokens):
        return NumberFormat(unit="".join(f" {sign}" for sign in re.findall("[$€£¥]", before + after)[:1]))
    if re.search("[$€£¥]", before) or any(token.startswith("[$") for token in tokens):
        before, after = "", f"{before} {after}".strip()
    return NumberFormat(prefix=before and f"{before} ", unit=after and f" {after}")


def _shown(token: str) -> str:
    """Return the fixed text that a token of a format code shows."""
    if token.startswith("[$"):
        return token[2:-1].partition("-")[0]
    if token[0] in '"\\':
        return token[1:].removesuffix('"')
    return token if len(token) == 1 and token not in "0#?.,@" else ""
