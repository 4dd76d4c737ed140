"""Splits arithmetic, as people and small models write it, into plain tokens."""

import re
from decimal import Decimal
from fractions import Fraction

from handrail.base.errors import ToolError
from handrail.tools.builtin.arithmetic.operations import MAX_DIGITS, MULTI_ARGUMENT, TOO_LARGE

Token = Fraction | str
MAX_CHARS = 4_000

_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_SPELLINGS = {
    "+": r"\bplus\b",
    "-": r"[\u2212\u2013]|\bminus\b",
    "^": r"\*\*|\bto the power of\b|\bhoch\b",
    "*": r"[\u00d7·⋅\u2217]|\b(?:times|multiplied by|mal)\b|(?<=[\d)]) ?x(?= ?[\d(])",
    "/": r"[÷\u2044\u2215]| : |\b(?:divided by|(?:geteilt )?durch)\b",
    "%": r" ?\b(?:percent|prozent)\b",
    "^2": r"\bsquared\b",
    "^3": r"\bcubed\b",
    "°": r"(?<=[\d )])(?:deg|degrees?|grad)\b(?! ?\()",
    " pi ": "π",
    "√": r"\b(?:square root of|wurzel aus)\b",
    "of": r"\bvon\b",
    "mod": r"\bmodulo\b",
    "(": r"\[",
    ")": r"\]",
    "": r"\b(?:math|np|numpy)\.|[$€£¥]|[ =?]+$",
}
# These would be read as arithmetic that nobody meant.
_LOOKALIKES = {
    r"\b[12][0-9]{3}-[01][0-9]-[0-3][0-9]\b": "Dates cannot be calculated. For a subtraction, put spaces around -.",
    r"(?<![0-9.,])0x[0-9a-f]": "Hexadecimal is not supported. Write numbers like 1234.5",
    r"round\(-?[0-9]+,[0-9]+\)": "The comma is ambiguous. Write round(2.5), or round(2.567, 2) for two decimals.",
}
_DIGITS = r"[0-9]+(?:(?:[{marks}]|[ '\u2019_](?=[0-9]{{3}}(?![0-9])))[0-9]+)*"
_NUMBER = rf"(?P<digits>\.?{_DIGITS})\.?(?:e(?P<exponent>[+-]?[0-9]+))?"
_TOKEN = rf" ?(?:{_NUMBER}|(?P<other>[a-z][a-z0-9]*|//|.))"
_AMONG_ARGUMENTS, _ELSEWHERE = _TOKEN.format(marks="."), _TOKEN.format(marks=".,")
_WITH_POINT = r"(?:[0-9]*|[1-9][0-9]{0,2}(?:[, '\u2019_][0-9]{3})+)(?:\.[0-9]+)?"
_WITH_COMMA = r"(?:[0-9]+|[1-9][0-9]{0,2}(?:[. '\u2019_][0-9]{3})+)(?:,[0-9]+)?"


def tokenize(expression: str) -> list[Token]:
    """Split into numbers, names and operators. `%` always means percent: the remainder becomes `mod`."""
    if len(expression) > MAX_CHARS:
        raise ToolError(f"The expression is longer than {MAX_CHARS} characters. Calculate it in parts.")
    for pattern, problem in _LOOKALIKES.items():
        if re.search(pattern, expression, re.IGNORECASE):
            raise ToolError(problem)
    text = _normalise(expression)
    found: list[Token] = []
    numbers: list[str] = []
    lists = [False]  # for each open bracket, whether commas separate arguments in it
    gaps: list[set[bool]] = [set()]  # and whether a space followed them
    position = 0
    while match := re.compile(_AMONG_ARGUMENTS if lists[-1] else _ELSEWHERE).match(text, position):
        position = match.end()
        token = match["other"]
        if token is None:
            numbers.append(match["digits"])
            token = _number(match["digits"], match["exponent"] or "0")
        elif token == "(":
            lists.append(bool(found) and (found[-1] in MULTI_ARGUMENT or (found[-1] == "(" and lists[-1])))
            gaps.append(set())
        elif token == ")" and len(lists) > 1:
            del lists[-1], gaps[-1]
        elif token == "%":
            token = _percent_or_remainder(match[0].startswith(" "), text[position : position + 6])
        elif token in (",", ";"):
            gaps[-1].add(token == ";" or text.startswith(" ", position))
            _check_separator(text[max(position - 2, 0) : position + 3], mixed=len(gaps[-1]) > 1)
            token = ","
        found.append(token)
    _check_one_style(numbers)
    return found


def _normalise(expression: str) -> str:
    text = " ".join(expression.lower().split())
    text = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", lambda match: f"^({match[0].translate(_SUPERSCRIPTS)})", text)
    for plain, spellings in _SPELLINGS.items():
        text = re.sub(spellings, plain, text)
    return " ".join(text.split())


def _number(digits: str, exponent: str) -> Fraction:
    point, comma = re.fullmatch(_WITH_POINT, digits), re.fullmatch(_WITH_COMMA, digits)
    if point and comma and "," in digits:
        raise ToolError(
            f"{digits} is ambiguous. Write {digits.replace(',', '')} if the comma separates thousands, "
            f"or {digits.replace(',', '.')} if it is a decimal comma."
        )
    if not (point or comma):
        raise ToolError(f"{digits:.40} is not a number. Write numbers like 1234.5")
    if len(exponent) > 6 or abs(int(exponent)) > MAX_DIGITS:
        raise ToolError(TOO_LARGE)
    plain = re.sub(r"[^0-9.]", "", digits) if point else re.sub(r"[^0-9,]", "", digits).replace(",", ".")
    return Fraction(Decimal(f"{plain}e{exponent}"))


def _check_one_style(numbers: list[str]) -> None:
    """Refuse a number like 1.234 beside numbers in German notation, where its point may separate thousands."""
    if german := next((digits for digits in numbers if not re.fullmatch(_WITH_POINT, digits)), None):
        for digits in numbers:
            if re.fullmatch(r"[1-9][0-9]{0,2}\.[0-9]{3}", digits):
                raise ToolError(
                    f"{digits} is ambiguous beside {german:.40}. "
                    "Write every number like 1234.5, with no thousands separator."
                )


def _check_separator(around: str, *, mixed: bool) -> None:
    """Refuse commas that may belong to the numbers, as in max(1,5, 2,5) and sum(1,000)."""
    if mixed or re.match(r"[0-9],0[0-9]", around):
        raise ToolError("The commas are ambiguous. Write numbers like 1234.5, with ', ' between arguments.")


def _percent_or_remainder(space_before: bool, after: str) -> str:
    operand = re.match(r" ?(?!of\b|mod\b)[0-9a-z(.√]", after)
    if re.match(r" ?-[0-9(]", after) or (operand and after.startswith(" ") and not space_before):
        raise ToolError("This % is ambiguous. Write 15% of 80 for a percentage, or 15 mod 4 for a remainder.")
    return "mod" if operand else "%"
