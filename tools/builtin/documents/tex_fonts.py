"""Reads the glyphs that a PDF has no Unicode for. Those of TeX's mathematical fonts are known by their number."""

import re
import unicodedata
from contextlib import suppress
from functools import lru_cache
from string import ascii_uppercase

UNKNOWN = "\N{REPLACEMENT CHARACTER}"
BAR_PARTS = ("\N{DIVIDES}", "∥")
"""A tall bar is a stack of these."""
_FIRST_GLYPH = 0xF0000
"""The worker gives a glyph without Unicode as this plus its number."""
_GLYPH = re.compile("[\U000f0000-\U000fffff]")


def _glyphs(rows: dict[int, str]) -> dict[int, str]:
    """Build a translation table from runs of signs, each under the number of its first glyph."""
    return {_FIRST_GLYPH + first + at: sign for first, signs in rows.items() for at, sign in enumerate(signs)}


def _double_struck(letter: str) -> str:
    with suppress(KeyError):
        return unicodedata.lookup(f"DOUBLE-STRUCK CAPITAL {letter}")
    return unicodedata.lookup(f"MATHEMATICAL DOUBLE-STRUCK CAPITAL {letter}")


# Numbers from 0x21 to 0x2F stay unknown: macOS renumbers a font's glyphs from 0x21 on when it saves a PDF.
_EXTENSION = {
    0x00: "()[]⌊⌋⌈⌉{}⟨⟩\N{DIVIDES}∥/\\()()[]⌊⌋⌈⌉{}⟨⟩/\\(",
    0x44: "⟨⟩⨆⨆∮∮⨀⨀⨁⨁⨂⨂" + 2 * "∑∏∫\N{N-ARY UNION}⋂⨄⋀\N{N-ARY LOGICAL OR}" + "∐∐^^^~~~[]⌊⌋⌈⌉{}√√√√√",
    0x7A: "╭╮╰╯",  # the ends of a brace above or below a formula
}
_BRACKET_PARTS = dict(zip(range(0xF8EB, 0xF8FF), "⎛⎜⎝⎡⎢⎣⎧⎨⎩⎪⎮⎞⎟⎠⎤⎥⎦⎫⎬⎭", strict=True))
"""Adobe's private code points for the parts of tall brackets."""
_SYMBOLS = {
    0x30: "\N{PRIME}∞∈∋△▽\N{COMBINING LONG SOLIDUS OVERLAY}↦",
    0x3C: "\N{BLACK-LETTER CAPITAL R}\N{BLACK-LETTER CAPITAL I}",
    0x68: "⟨⟩|‖",
}
_TABLES = {
    re.compile("CMEX|LMMathExtension"): _glyphs(_EXTENSION) | _BRACKET_PARTS,
    re.compile("CMB?SY|LMMathSymbols"): _glyphs(_SYMBOLS),
    re.compile("MSAM"): _glyphs({0x03: "□■", 0x5D: "∡"}),
    re.compile("MSBM"): _glyphs({0x40: "∄"}) | {ord(letter): _double_struck(letter) for letter in ascii_uppercase},
}


def translate_glyphs(text: str, font: str) -> str:
    if table := _table(font):
        text = text.translate(table)
    return text if text.isascii() else _GLYPH.sub(UNKNOWN, text)


@lru_cache(256)
def _table(font: str) -> dict[int, str] | None:
    return next((table for name, table in _TABLES.items() if name.search(font)), None)


def join_composed_signs(text: str) -> str:
    """Join what TeX draws from two glyphs, as ≠ from a stroke and =, and shorten a run of unknown glyphs to one."""
    text = re.sub("\u0338 ?(.)", lambda match: unicodedata.normalize("NFC", match[1] + "\u0338"), text)
    return re.sub(f"{UNKNOWN}+", UNKNOWN, re.sub("↦ ?→", "↦", text))
