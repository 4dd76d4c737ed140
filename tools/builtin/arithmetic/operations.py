"""The operations of `calculate`: exact on fractions wherever that is possible, and bounded in size."""

import math
import statistics
from collections.abc import Callable
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

from handrail.base.errors import ToolError

MAX_DIGITS = 10_000
TOO_LARGE = f"That needs a number of more than {MAX_DIGITS} digits, which is too large to calculate."
_MAX_BITS = math.ceil(MAX_DIGITS * math.log2(10))
_MAX_FACTORIAL = 3248
_MAX_ARGUMENT = 10**30
_MAX_EXTRA_DIGITS = 500
_VARIADIC = range(1, 10_000)


class Arithmetic:
    """The state of one calculation. An inexact operation is computed to `digits` digits and sets `exact` to False."""

    def __init__(self, digits: int) -> None:
        self.digits = digits
        self.exact = True

    def apply(self, name: str, *values: Fraction) -> Fraction:
        operation = _OPERATIONS[name]
        if len(values) not in operation.arity:
            if name == "log":
                raise ToolError("log is ambiguous. Write ln(x), log10(x) or log(x, base).")
            raise ToolError(f"{name} takes {' or '.join(map(str, operation.arity))} argument(s).")
        result = Fraction(operation.function(self, *values))
        if abs(_magnitude(result)) > _MAX_BITS:
            raise ToolError(TOO_LARGE)
        return result if _size(result) <= _MAX_BITS else self.approximate("mpf", result)

    def approximate(self, function: str, *values: Fraction) -> Fraction:
        """Evaluate a function or constant of mpmath at the working precision."""
        self.exact = False
        mp = self._mp
        # Long arguments get more digits, or ln(1 + 1e-200) would be ln(1) at either precision.
        mp.dps = self.digits + min(max(map(_size, values), default=0) // 3, _MAX_EXTRA_DIGITS)
        result = getattr(mp, function)(*(mp.mpf(value.numerator) / value.denominator for value in values))
        if not isinstance(result, mp.mpf) or not mp.isfinite(result):
            raise ToolError(f"{function} of that number has no real value.")
        if result and abs(mp.mag(result)) > _MAX_BITS:
            raise ToolError(TOO_LARGE)
        mantissa, exponent = abs(result).man_exp
        return int(mp.sign(result)) * int(mantissa) * Fraction(2) ** int(exponent)

    def snap(self, value: Fraction) -> Fraction:
        """Round off numerical error before a step such as `floor`, where 1.999…9 and 2 give different results."""
        return value if self.exact else round(value, self.digits - 20)

    def integer(self, value: Fraction) -> int:
        if (value := self.snap(value)).denominator != 1:
            raise ToolError("That function needs whole numbers.")
        return value.numerator

    @cached_property
    def _mp(self) -> Any:
        from mpmath import MPContext  # type: ignore[import-untyped]

        return MPContext()  # the shared one has a single precision for all threads


def _size(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())


def _magnitude(value: Fraction) -> int:
    return value.numerator.bit_length() - value.denominator.bit_length()


def _power(calc: Arithmetic, base: Fraction, exponent: Fraction) -> Fraction:
    if base < 0:
        if exponent.denominator % 2 == 0:
            raise ToolError("That root of a negative number has no real value.")
        return _power(calc, -base, exponent) * (-1 if exponent.numerator % 2 else 1)
    if base in (0, 1):
        return base ** ((exponent > 0) - (exponent < 0))
    # Checked before computing, so that a tower of powers costs nothing.
    if abs(exponent) > _MAX_ARGUMENT:
        raise ToolError(TOO_LARGE)
    root = _exact_root(base, exponent.denominator)
    if root and abs(exponent.numerator) * (_size(root) - 1) <= _MAX_BITS:
        return root**exponent.numerator
    return calc.approximate("power", base, exponent)


def _exact_root(value: Fraction, degree: int) -> Fraction | None:
    if degree == 1:
        return value
    if degree > min(_size(value), 100):
        return None
    root = Fraction(_integer_root(value.numerator, degree), _integer_root(value.denominator, degree))
    return root if root**degree == value else None


def _integer_root(number: int, degree: int) -> int:
    """Return the integer part of the root, by Newton's method."""
    root = 1 << -(-number.bit_length() // degree)
    while (better := ((degree - 1) * root + number // root ** (degree - 1)) // degree) < root:
        root = better
    return root


def _logarithm(calc: Arithmetic, value: Fraction, base: Fraction) -> Fraction:
    if value <= 0 or base <= 0 or base == 1:
        raise ToolError("A logarithm needs a number above 0, and a base above 0 other than 1.")
    guess = round(_size(value) / math.log2(max(base.numerator, base.denominator)))
    for exponent in (guess, guess - 1, -guess, 1 - guess):
        if base**exponent == value:
            return Fraction(exponent)
    return calc.approximate("log", value, base)


def _round(calc: Arithmetic, value: Fraction, places: Fraction = Fraction(0)) -> Fraction:
    """Round halves away from zero, as spreadsheets do."""
    scale = calc.apply("^", Fraction(10), Fraction(calc.integer(places)))
    return math.floor(calc.snap(abs(value) * scale) + Fraction(1, 2)) / scale * (-1 if value < 0 else 1)


def _permutations(calc: Arithmetic, among: Fraction, chosen: Fraction) -> int:
    n, k = calc.integer(among), calc.integer(chosen)
    if n < 0 or k < 0:
        raise ToolError("That function needs numbers of 0 or more.")
    if k <= n and (k > _MAX_FACTORIAL or k * n.bit_length() > 2 * _MAX_BITS):
        raise ToolError(TOO_LARGE)
    return math.perm(n, k) if k <= n else 0


def _combinations(calc: Arithmetic, among: Fraction, chosen: Fraction) -> int:
    fewer = min(chosen, among - chosen) if chosen <= among else chosen
    ordered = _permutations(calc, among, fewer)
    return ordered and ordered // math.factorial(calc.integer(fewer))


def _fold(name: str, calc: Arithmetic, first: Fraction, *rest: Fraction) -> Fraction:
    """Apply a binary operation from left to right, checking the size limits at each step."""
    for value in rest:
        first = calc.apply(name, first, value)
    return first


class _Operation(NamedTuple):
    function: Callable[..., Fraction | int]
    arity: range = range(1, 2)
    """How many arguments it takes."""


def _binary(function: Callable[..., Fraction | int]) -> _Operation:
    return _Operation(function, range(2, 3))


def _real(name: str, count: int = 1) -> _Operation:
    def function(calc: Arithmetic, *values: Fraction) -> Fraction:
        if name != "ln" and any(abs(value) > _MAX_ARGUMENT for value in values):
            raise ToolError(f"The argument of {name} is too large.")
        return calc.approximate(name, *values)

    return _Operation(function, range(count, count + 1))


CONSTANTS = {
    "pi": _real("pi", 0),
    "e": _real("e", 0),
    "tau": _Operation(lambda calc: 2 * calc.apply("pi"), range(1)),
}
_REAL = ("ln", "exp", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "degrees", "radians")
_MEAN = _Operation(lambda calc, *values: _fold("+", calc, *values) / len(values), _VARIADIC)
FUNCTIONS = {
    "sqrt": _Operation(lambda calc, x: _power(calc, x, Fraction(1, 2))),
    "round": _Operation(_round, range(1, 3)),
    "abs": _Operation(lambda calc, x: abs(x)),
    "sum": _Operation(lambda calc, *values: _fold("+", calc, *values), _VARIADIC),
    "mean": _MEAN,
    "average": _MEAN,
    "avg": _MEAN,
    "median": _Operation(lambda calc, *values: statistics.median(values), _VARIADIC),
    "min": _Operation(lambda calc, *values: min(values), _VARIADIC),
    "max": _Operation(lambda calc, *values: max(values), _VARIADIC),
    "floor": _Operation(lambda calc, x: math.floor(calc.snap(x))),
    "ceil": _Operation(lambda calc, x: math.ceil(calc.snap(x))),
    "cbrt": _Operation(lambda calc, x: _power(calc, x, Fraction(1, 3))),
    "pow": _binary(_power),
    "log": _binary(_logarithm),
    "log2": _Operation(lambda calc, x: _logarithm(calc, x, Fraction(2))),
    "log10": _Operation(lambda calc, x: _logarithm(calc, x, Fraction(10))),
    "factorial": _Operation(lambda calc, x: _permutations(calc, x, x)),
    "perm": _binary(_permutations),
    "comb": _binary(_combinations),
    "gcd": _Operation(lambda calc, *values: math.gcd(*map(calc.integer, values)), _VARIADIC),
    "lcm": _Operation(lambda calc, *values: _fold("lcm of two", calc, *values), _VARIADIC),
    **{name: _real(name) for name in _REAL},
}
MULTI_ARGUMENT = {name for name, operation in FUNCTIONS.items() if operation.arity[-1] > 1}
_OPERATIONS = {
    "+": _binary(lambda calc, left, right: left + right),
    "-": _binary(lambda calc, left, right: left - right),
    "*": _binary(lambda calc, left, right: left * right),
    "/": _binary(lambda calc, left, right: left / right),
    "//": _binary(lambda calc, left, right: calc.apply("floor", left / right)),
    "mod": _binary(lambda calc, left, right: left - right * calc.apply("//", left, right)),
    "^": FUNCTIONS["pow"],
    "!": FUNCTIONS["factorial"],
    "°": FUNCTIONS["radians"],
    "%": _Operation(lambda calc, x: x / 100),
    "lcm of two": _binary(lambda calc, left, right: math.lcm(calc.integer(left), calc.integer(right))),
    **CONSTANTS,
    **FUNCTIONS,
}
