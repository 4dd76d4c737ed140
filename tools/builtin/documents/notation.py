"""Writes what formatting means as plain text, the same way for every format: powers, crossed-out text and tables."""

import re
from collections.abc import Iterable
from itertools import groupby
from typing import Literal, NamedTuple

Script = Literal["baseline", "superscript", "subscript"]

_PLAIN = "0123456789+-\N{MINUS SIGN}\N{EN DASH}=()"
_SCRIPTS = {
    "superscript": ("^", str.maketrans(_PLAIN, "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻⁼⁽⁾")),
    "subscript": ("_", str.maketrans(_PLAIN, "₀₁₂₃₄₅₆₇₈₉₊₋₋₋₌₍₎")),
}
_OPERAND = re.compile(r"\d+(?:[.,]\d+)?|\w")


class Run(NamedTuple):
    """Text of one formatting."""

    text: str
    script: Script = "baseline"
    struck: bool = False


def join_runs(runs: Iterable[Run]) -> str:
    """Join runs into text. Neighbours of one formatting are marked together, since programs split runs anywhere."""
    pieces = []
    for struck, alike in groupby((run for run in runs if run.text), lambda run: run.struck):
        text = "".join(
            scripted("".join(run.text for run in group), script)
            for script, group in groupby(alike, lambda run: run.script)
        )
        core = text.strip()
        pieces.append(text.replace(core, f"[crossed out: {core}]", 1) if struck and core else text)
    return "".join(pieces)


def scripted(text: str, script: Script) -> str:
    """Write raised or lowered text as in 10⁶ and H₂O, or as in x^(n+1) where Unicode lacks the characters."""
    core = text.strip()
    if script == "baseline" or not any(map(str.isalnum, core)):  # a sign such as ® or * cannot melt into a number
        return text
    sign, table = _SCRIPTS[script]
    return text.replace(core, core.translate(table) if set(core) <= set(_PLAIN) else f"{sign}({core})", 1)


def operand(text: str) -> str:
    """Put the text in parentheses unless it is one number or letter."""
    return text if _OPERAND.fullmatch(text) else f"({text})"


def fraction(numerator: str, denominator: str) -> str:
    """Write a fraction in parentheses, so that it cannot join a number beside it."""
    return f"({operand(numerator.strip())}/{operand(denominator.strip())})"


def table_row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"
