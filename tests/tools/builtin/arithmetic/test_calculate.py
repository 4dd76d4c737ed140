import math
import time
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handrail.tools import ToolError, calculate

EXACT = {
    "1234 * 5678": "7006652",
    "0.1 + 0.2": "0.3",
    "2^100": str(2**100),
    "2**3**2": "512",
    "-2^2": "-4",
    "2^-2": "0.25",
    "-7 // 2": "-4",
    "20!": "2432902008176640000",
    "sqrt(2.25)": "1.5",
    "(-8)^(1/3)": "-2",
    "log10(0.001)": "-3",
    "log(8,2)": "3",
    "round(2.5)": "3",
    "round(-2.675, 2)": "-2.68",
    "gcd(120,180) + lcm(4, 6)": "72",
    "comb(52, 5)": "2598960",
    "mean([1, 2, 6])": "3",
    "sum((1+2)*3, 4)": "13",
    "12 × 3 ÷ 4 − 1": "8",
    "12 x 3 = ?": "36",
    "7 mal 6 geteilt durch 2": "21",
    "5² + √16": "29",
    "2(3+4)": "14",
    "$5.50 * 3": "16.5",
    "math.sqrt(81)": "9",
    "15% of 80": "12",
    "15 Prozent von 80": "12",
    "80 * 15%": "12",
    "80 - 15% of 80": "68",
    "100 * (1 + 5%)^2": "110.25",
    "10 % 3": "1",
    "10%3": "1",
    "1,234,567 + 1": "1234568",
    "1,234.5 * 2": "2469",
    "1.234,5 * 2": "2469",
    "3,5 * 2": "7",
    "0,125 * 8": "1",
    "1 000 000 / 8": "125000",
    "1.5e3": "1500",
}


@pytest.mark.parametrize(("expression", "result"), EXACT.items())
def test_what_people_write_is_calculated_exactly(expression, result):
    assert calculate(expression) == result


@pytest.mark.parametrize(
    ("expression", "result"),
    [
        ("100/3", "about 33.3333333333333 (exactly 100/3)"),
        ("sqrt(2)", "about 1.4142135623731"),
        ("sin(30°)", "about 0.5"),
        ("sin(pi)", "about 0"),
        ("floor(sqrt(2)^2)", "about 2"),
        ("ln(1 + 1e-200) * 1e200", "about 1"),
        ("exp(1000)", "about 1.97007111401705e+434"),
        ("1000 * (1 + 0.05/365)^(365*30)", "about 4481.22868852452"),
    ],
)
def test_a_rounded_result_says_so_and_shows_no_noise(expression, result):
    assert calculate(expression) == result


def test_an_angle_without_a_unit_is_said_to_be_in_radians():
    assert calculate("sin(30)").startswith("about -0.988031624092862 (angles in radians")


def test_an_integer_too_long_for_str_is_written_in_full():
    assert Decimal(calculate("3000!")) == math.factorial(3000)


@pytest.mark.parametrize(
    "expression",
    ["1,234 * 2", "1.234 * 2,5", "80 + 15%", "10 % -3", "15% 80", "6/2(1+2)", "log(100)", "sum(1,000)", "round(2,5)"],
)
def test_what_has_two_readings_is_refused(expression):
    with pytest.raises(ToolError, match=r"ambiguous.* Write"):
        calculate(expression)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("1/0", "Division by zero"),
        ("sqrt(-1)", "no real value"),
        ("asin(2)", "no real value"),
        ("tan(pi/2)", "undefined"),
        ("2.5!", "whole numbers"),
        ("2 +", "incomplete"),
        ("2 3", "operator is missing"),
        ("sqr(4)", "Known: sqrt"),
        ("2024-03-01 - 2024-01-15", "Dates"),
        ("0x10", "Hexadecimal"),
        ("__import__('os').getcwd()", "Unexpected '_'"),
        ("(1).real", "Unexpected '.'"),
    ],
)
def test_an_error_says_what_is_wrong(expression, message):
    with pytest.raises(ToolError, match=message):
        calculate(expression)


@pytest.mark.parametrize(
    "expression",
    [
        *("9^9^9", "999**999**2", "2^2^2^2^2^2", "(10^9)!", "1e999999999", "exp(exp(100))", "comb(10^9, 10^8)"),
        *("round(1.5, 10^9)", "10^9999 * 10^9999", "(" * 1000 + "1" + ")" * 1000, "-" * 3000 + "1", "1+" * 10**5),
    ],
    ids=lambda expression: expression[:20],
)
def test_what_is_too_large_is_refused_at_once(expression):
    started = time.process_time()
    with pytest.raises(ToolError, match=r"too large|in parts"):
        calculate(expression)
    assert time.process_time() - started < 1


def _combine(left, sign, right):
    value = {"+": Fraction.__add__, "-": Fraction.__sub__, "*": Fraction.__mul__}[sign](left[1], right[1])
    return f"({left[0]} {sign} {right[0]})", value


decimals = st.decimals(-(10**9), 10**9, places=2).map(lambda number: (f"({number})", Fraction(number)))
trees = st.recursive(decimals, lambda inner: st.builds(_combine, inner, st.sampled_from("+-*"), inner), max_leaves=8)


@given(trees)
def test_decimal_arithmetic_agrees_with_fractions(tree):
    assert Fraction(calculate(tree[0])) == tree[1]


@given(st.integers(1, 10**40), st.integers(2, 9))
def test_the_root_of_a_power_is_exact(base, degree):
    assert calculate(f"({base}^{degree})^(1/{degree})") == str(base)


PIECES = "0 1 2 9 .5 99999 1e99 - + * / // ^ ! % ° ( ( ) ) , e pi of mod √ ln( sqrt( log( round( comb( tan( max("


@given(st.lists(st.sampled_from(PIECES.split()), max_size=12).map("".join) | st.text(max_size=20))
def test_any_text_gives_a_result_or_a_tool_error(expression):
    with suppress(ToolError):
        assert calculate(expression)
