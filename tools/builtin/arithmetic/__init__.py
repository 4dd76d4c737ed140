"""`calculate`, which has its own parser and runs no code.

Results are exact, or start with "about" and have 15 significant digits. An expression may hold:

- Operators: `+ - * / // ^ ** ! mod`, their printed signs, `2(3+4)`, and words such as `times` and `mal`.
- Percentages: `15% of 80` or `80 * 15%`. Between two numbers, as in `10 % 3`, the sign means the remainder.
- Numbers: `1234.5`, `1e6`, `1,234.5`, `1.234,5`, `3,5` or `1 000 000`. A single point is a decimal point.
- Functions: sqrt, cbrt, pow, exp, ln, log2, log10, log(x, base), abs, round, floor, ceil, factorial, comb, perm, gcd,
  lcm, min, max, sum, mean, median, sin, cos, tan, asin, acos, atan, sinh, cosh, tanh, degrees and radians.
- Constants: pi, e and tau.

Angles are in radians unless written as `30°`, and `round` takes halves away from zero. An expression with two
readings, such as `1,234`, `80 + 15%`, `6/2(1+2)` or `log(100)`, is refused with advice. There are no units, dates,
variables or complex numbers. The limits are 4,000 characters, 50 levels of nesting and numbers of 10,000 digits.
"""
