"""The operations of `calculate`: exact on fractions wherever that is possible, and bounded in size."""

import math
import operator
import statistics
from collections.abc import Callable
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

from handrail.base.errors import ToolError

MOST_DIGITS = 10_000
TOO_LARGE = f"That needs a number of more than {MOST_DIGITS} digits, which is too large to calculate."
_MOST_BITS = math.ceil(MOST_DIGITS * math.log2(10))
_LARGEST_FACTORIAL = 3248
_LARGEST_ARGUMENT = 10**30
_MOST_EXTRA_DIGITS = 500
_MANY = range(1, 10_000)


class Arithmetic:
    """One calculation. What has no exact value is worked out to `digits` digits, and clears `exact`."""

    def __init__(self, digits: int) -> None:
        self.digits = digits
        self.exact = True

    def apply(self, name: str, *values: Fraction) -> Fraction:
        operation = _OPERATIONS[name]
        if len(values) not in operation.counts:
            if name == "log":
                raise ToolError("log is ambiguous. Write ln(x), log10(x) or log(x, base).")
            raise ToolError(f"{name} takes {' or '.join(map(str, operation.counts))} argument(s).")
        result = Fraction(operation.function(self, *values))
        if abs(_magnitude(result)) > _MOST_BITS:
            raise ToolError(TOO_LARGE)
        return result if _size(result) <= _MOST_BITS else self.approximate("mpf", result)

    def approximate(self, function: str, *values: Fraction) -> Fraction:
        """A function or constant of mpmath."""
        self.exact = False
        mp = self._mp
        # Long arguments get more digits, or ln(1 + 1e-200) would be ln(1) at either precision.
        mp.dps = self.digits + min(max(map(_size, values), default=0) // 3, _MOST_EXTRA_DIGITS)
        result = getattr(mp, function)(*(mp.mpf(value.numerator) / value.denominator for value in values))
        if not isinstance(result, mp.mpf) or not mp.isfinite(result):
            raise ToolError(f"{function} of that number has no real value.")
        if result and abs(mp.mag(result)) > _MOST_BITS:
            raise ToolError(TOO_LARGE)
        mantissa, exponent = abs(result).man_exp
        return int(mp.sign(result)) * int(mantissa) * Fraction(2) ** int(exponent)

    def snap(self, value: Fraction) -> Fraction:
        """Drop the noise before a step such as `floor`, where 1.999…9 and 2 give different results."""
        return value if self.exact else round(value, self.digits - 20)

    def whole(self, value: Fraction) -> int:
        if (value := self.snap(value)).denominator != 1:
            raise ToolError("That function needs whole numbers.")
        return value.numerator

    @cached_property
    def _mp(self) -> Any:
        from mpmath import MPContext  # type: ignore[import-untyped]

        return MPContext()  # the shared one has a single precision for all threads


def takes_several(name: object) -> bool:
    return isinstance(name, str) and name in FUNCTIONS and FUNCTIONS[name].counts[-1] > 1


def _size(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())


def _magnitude(value: Fraction) -> int:
    return value.numerator.bit_length() - value.denominator.bit_length()


def _power(on: Arithmetic, base: Fraction, exponent: Fraction) -> Fraction:
    if base < 0:
        if exponent.denominator % 2 == 0:
            raise ToolError("That root of a negative number has no real value.")
        return _power(on, -base, exponent) * (-1 if exponent.numerator % 2 else 1)
    if base in (0, 1):
        return base ** ((exponent > 0) - (exponent < 0))
    # Judged before any work is done, so that a tower of powers costs nothing.
    if abs(exponent) > _LARGEST_ARGUMENT:
        raise ToolError(TOO_LARGE)
    root = _exact_root(base, exponent.denominator)
    if root and abs(exponent.numerator) * (_size(root) - 1) <= _MOST_BITS:
        return root**exponent.numerator
    return on.approximate("power", base, exponent)


def _exact_root(value: Fraction, degree: int) -> Fraction | None:
    if degree == 1:
        return value
    if degree > min(_size(value), 100):
        return None
    root = Fraction(_whole_root(value.numerator, degree), _whole_root(value.denominator, degree))
    return root if root**degree == value else None


def _whole_root(number: int, degree: int) -> int:
    """Newton's method, from above."""
    root = 1 << -(-number.bit_length() // degree)
    while (better := ((degree - 1) * root + number // root ** (degree - 1)) // degree) < root:
        root = better
    return root


def _logarithm(on: Arithmetic, value: Fraction, base: Fraction) -> Fraction:
    if value <= 0 or base <= 0 or base == 1:
        raise ToolError("A logarithm needs a number above 0, and a base above 0 other than 1.")
    guess = round(_size(value) / math.log2(max(base.numerator, base.denominator)))
    for exponent in (guess, guess - 1, -guess, 1 - guess):
        if base**exponent == value:
            return Fraction(exponent)
    return on.approximate("log", value, base)


def _round(on: Arithmetic, value: Fraction, places: Fraction = Fraction(0)) -> Fraction:
    """Halves go away from zero, as in school and in spreadsheets."""
    scale = on.apply("^", Fraction(10), Fraction(on.whole(places)))
    return math.floor(on.snap(abs(value) * scale) + Fraction(1, 2)) / scale * (-1 if value < 0 else 1)


def _permutations(on: Arithmetic, among: Fraction, chosen: Fraction) -> int:
    n, k = on.whole(among), on.whole(chosen)
    if n < 0 or k < 0:
        raise ToolError("That function needs numbers of 0 or more.")
    if k <= n and (k > _LARGEST_FACTORIAL or k * n.bit_length() > 2 * _MOST_BITS):
        raise ToolError(TOO_LARGE)
    return math.perm(n, k) if k <= n else 0


def _combinations(on: Arithmetic, among: Fraction, chosen: Fraction) -> int:
    fewer = min(chosen, among - chosen) if chosen <= among else chosen
    ordered = _permutations(on, among, fewer)
    return ordered and ordered // math.factorial(on.whole(fewer))


def _fold(name: str, on: Arithmetic, first: Fraction, *rest: Fraction) -> Fraction:
    """Step by step, so that the limits hold on the way."""
    for value in rest:
        first = on.apply(name, first, value)
    return first


class _Operation(NamedTuple):
    function: Callable[..., Fraction | int]
    counts: range = range(1, 2)
    """How many arguments it takes."""


def _binary(function: Callable[..., Fraction | int]) -> _Operation:
    return _Operation(function, range(2, 3))


def _plain(function: Callable[[Fraction, Fraction], Fraction]) -> _Operation:
    return _binary(lambda on, left, right: function(left, right))


def _real(name: str, count: int = 1) -> _Operation:
    def function(on: Arithmetic, *values: Fraction) -> Fraction:
        if name != "ln" and any(abs(value) > _LARGEST_ARGUMENT for value in values):
            raise ToolError(f"The argument of {name} is too large.")
        return on.approximate(name, *values)

    return _Operation(function, range(count, count + 1))


CONSTANTS = {
    "pi": _real("pi", 0),
    "e": _real("e", 0),
    "tau": _Operation(lambda on: 2 * on.apply("pi"), range(1)),
}
_REAL = ("ln", "exp", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "degrees", "radians")
_MEAN = _Operation(lambda on, *values: _fold("+", on, *values) / len(values), _MANY)
FUNCTIONS = {
    "sqrt": _Operation(lambda on, x: _power(on, x, Fraction(1, 2))),
    "round": _Operation(_round, range(1, 3)),
    "abs": _Operation(lambda on, x: abs(x)),
    "sum": _Operation(lambda on, *values: _fold("+", on, *values), _MANY),
    "mean": _MEAN,
    "average": _MEAN,
    "avg": _MEAN,
    "median": _Operation(lambda on, *values: statistics.median(values), _MANY),
    "min": _Operation(lambda on, *values: min(values), _MANY),
    "max": _Operation(lambda on, *values: max(values), _MANY),
    "floor": _Operation(lambda on, x: math.floor(on.snap(x))),
    "ceil": _Operation(lambda on, x: math.ceil(on.snap(x))),
    "cbrt": _Operation(lambda on, x: _power(on, x, Fraction(1, 3))),
    "pow": _binary(_power),
    "log": _binary(_logarithm),
    "log2": _Operation(lambda on, x: _logarithm(on, x, Fraction(2))),
    "log10": _Operation(lambda on, x: _logarithm(on, x, Fraction(10))),
    "factorial": _Operation(lambda on, x: _permutations(on, x, x)),
    "perm": _binary(_permutations),
    "comb": _binary(_combinations),
    "gcd": _Operation(lambda on, *values: math.gcd(*map(on.whole, values)), _MANY),
    "lcm": _Operation(lambda on, *values: _fold("lcm of two", on, *values), _MANY),
    **{name: _real(name) for name in _REAL},
}
_OPERATIONS = {
    "+": _plain(operator.add),
    "-": _plain(operator.sub),
    "*": _plain(operator.mul),
    "/": _plain(operator.truediv),
    "//": _binary(lambda on, left, right: on.apply("floor", left / right)),
    "mod": _binary(lambda on, left, right: left - right * on.apply("//", left, right)),
    "^": FUNCTIONS["pow"],
    "!": FUNCTIONS["factorial"],
    "°": FUNCTIONS["radians"],
    "%": _Operation(lambda on, x: x / 100),
    "lcm of two": _binary(lambda on, left, right: math.lcm(on.whole(left), on.whole(right))),
    **CONSTANTS,
    **FUNCTIONS,
}
