from decimal import Context, Decimal
from fractions import Fraction

from handrail.base.errors import ToolError
from handrail.tools.builtin.arithmetic.expression import evaluate
from handrail.tools.builtin.arithmetic.notation import tokens
from handrail.tools.builtin.arithmetic.operations import MOST_DIGITS, Arithmetic
from handrail.tools.definition.decorator import tool

_SHOWN_DIGITS = 15
_LONGEST_DECIMALS = 40
_LARGEST_DENOMINATOR = 10**6


@tool(risk="read", neutral=True, timeout=20)
def calculate(expression: str) -> str:
    """Calculate a math expression.

    Args:
        expression: The user's numbers and parentheses, with + - * / ^, sqrt(x) or p% of x.
    """
    parts = tokens(expression)
    arithmetic = Arithmetic(digits=50)
    value = evaluate(parts, arithmetic)
    if arithmetic.exact:
        return _exact(value)
    value = _settled(value, evaluate(parts, Arithmetic(digits=100)))
    in_radians = {"sin", "cos", "tan", "asin", "acos", "atan"} & {*parts} and not {"°", "degrees", "radians", "pi"} & {
        *parts
    }
    return _about(value) + (
        " (angles in radians; for degrees write sin(30°) or degrees(asin(x)))" if in_radians else ""
    )


def _settled(rough: Fraction, fine: Fraction) -> Fraction:
    """Digits that change with the working precision are noise, as in sin(pi) or tan(pi/2)."""
    if abs(rough - fine) * 10 ** (_SHOWN_DIGITS + 1) <= abs(fine):
        return fine
    if abs(fine) * 10**_SHOWN_DIGITS < abs(rough) < 1:
        return Fraction(0)
    raise ToolError("The result is undefined, or too sensitive to rounding to be calculated.")


def _exact(value: Fraction) -> str:
    # Decimal writes integers that are too long for `str`.
    if 10**_LONGEST_DECIMALS % value.denominator == 0:
        return f"{_decimal(value, 2 * MOST_DIGITS):f}"
    if value.denominator <= _LARGEST_DENOMINATOR:
        return f"{_about(value)} (exactly {Decimal(value.numerator)}/{value.denominator})"
    return _about(value)


def _about(value: Fraction) -> str:
    rounded = _decimal(value, _SHOWN_DIGITS).normalize(Context(prec=_SHOWN_DIGITS))
    return f"about {rounded:f}" if -7 < rounded.adjusted() < _SHOWN_DIGITS else f"about {rounded:e}"


def _decimal(value: Fraction, digits: int) -> Decimal:
    return Context(prec=digits).divide(value.numerator, value.denominator)
