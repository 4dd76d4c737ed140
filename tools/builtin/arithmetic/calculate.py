from decimal import Context, Decimal
from fractions import Fraction

from handrail.base.errors import ToolError
from handrail.tools.builtin.arithmetic.operations import MAX_DIGITS, Arithmetic
from handrail.tools.builtin.arithmetic.parser import evaluate
from handrail.tools.builtin.arithmetic.tokenizer import tokenize
from handrail.tools.definition.decorator import tool

_SHOWN_DIGITS = 15
_MAX_DECIMALS = 40
_MAX_DENOMINATOR = 10**6
_TRIGONOMETRY = {"sin", "cos", "tan", "asin", "acos", "atan"}
_ANGLE_UNITS = {"°", "degrees", "radians", "pi"}


@tool(risk="read", neutral=True, timeout=20)
def calculate(expression: str) -> str:
    """Calculate a math expression.

    Args:
        expression: The user's numbers and parentheses, with + - * / ^, sqrt(x) or p% of x.
    """
    tokens = tokenize(expression)
    arithmetic = Arithmetic(digits=50)
    value = evaluate(tokens, arithmetic)
    if arithmetic.exact:
        return _format_exact(value)
    value = _stable_value(value, evaluate(tokens, Arithmetic(digits=100)))
    if _TRIGONOMETRY.intersection(tokens) and _ANGLE_UNITS.isdisjoint(tokens):
        return f"{_format_rounded(value)} (angles in radians; for degrees write sin(30°) or degrees(asin(x)))"
    return _format_rounded(value)


def _stable_value(low_precision: Fraction, high_precision: Fraction) -> Fraction:
    """Return the result if two precisions agree on it, or 0 if it vanishes, as in sin(pi). Else raise: tan(pi/2)."""
    if abs(low_precision - high_precision) * 10 ** (_SHOWN_DIGITS + 1) <= abs(high_precision):
        return high_precision
    if abs(high_precision) * 10**_SHOWN_DIGITS < abs(low_precision) < 1:
        return Fraction(0)
    raise ToolError("The result is undefined, or too sensitive to rounding to be calculated.")


def _format_exact(value: Fraction) -> str:
    # Decimal writes integers that are too long for `str`.
    if 10**_MAX_DECIMALS % value.denominator == 0:
        return f"{_decimal(value, 2 * MAX_DIGITS):f}"
    if value.denominator <= _MAX_DENOMINATOR:
        return f"{_format_rounded(value)} (exactly {Decimal(value.numerator)}/{value.denominator})"
    return _format_rounded(value)


def _format_rounded(value: Fraction) -> str:
    rounded = _decimal(value, _SHOWN_DIGITS).normalize(Context(prec=_SHOWN_DIGITS))
    return f"about {rounded:f}" if -7 < rounded.adjusted() < _SHOWN_DIGITS else f"about {rounded:e}"


def _decimal(value: Fraction, digits: int) -> Decimal:
    return Context(prec=digits).divide(value.numerator, value.denominator)
