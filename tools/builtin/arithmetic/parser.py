"""A recursive-descent parser for `calculate`. It evaluates while it parses, and never runs text as code."""

from fractions import Fraction

from handrail.base.errors import ToolError, choices
from handrail.tools.builtin.arithmetic.operations import CONSTANTS, FUNCTIONS, Arithmetic
from handrail.tools.builtin.arithmetic.tokenizer import Token

MAX_DEPTH = 50
_EXAMPLE = "Use numbers and + - * / ^ ( ), for example (2 + 3) * 4^2"


def evaluate(tokens: list[Token], arithmetic: Arithmetic) -> Fraction:
    parser = _Parser(tokens, arithmetic)
    try:
        value = parser.sum()
    except ZeroDivisionError:
        raise ToolError("Division by zero is undefined.") from None
    parser.expect(None)
    return value


class _Parser:
    """Has one method for each level of precedence, the lowest first."""

    def __init__(self, tokens: list[Token], arithmetic: Arithmetic) -> None:
        self._tokens: list[Token | None] = [*tokens, None]
        self._position = 0
        self._depth = 0
        self._apply = arithmetic.apply

    def sum(self) -> Fraction:
        value, only_percentages = self._term()
        while sign := self._take("+", "-"):
            right, percentage = self._term()
            # 80 + 15% is 92 on a pocket calculator and 80.15 in a spreadsheet. On 1 + 15% they agree.
            if percentage and not only_percentages and value != 1:
                raise ToolError(f"A bare percentage after {sign} is ambiguous. Write it like 80 {sign} 15% of 80")
            only_percentages &= percentage
            value = self._apply(sign, value, right)
        return value

    def expect(self, token: str | None) -> None:
        if self._next != token:
            raise self._unexpected()
        self._position += 1

    def _term(self) -> tuple[Fraction, bool]:
        """Parse a product. Also return whether it is a bare percentage."""
        value = self._signed()
        percentage = self._tokens[self._position - 1] == "%"
        operator = None
        while True:
            if written := self._take("*", "/", "//", "mod", "of"):
                operator = "*" if written == "of" else written
            elif self._next not in ("(", "√", *CONSTANTS, *FUNCTIONS):
                return value, percentage
            elif operator not in (None, "*"):
                raise ToolError("A product without * after a division is ambiguous. Write 6/(2*3) or 6/2*3")
            value, percentage = self._apply(operator or "*", value, self._signed()), False

    def _signed(self) -> Fraction:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise ToolError(f"The expression is nested more than {MAX_DEPTH} deep. Calculate it in parts.")
        if sign := self._take("+", "-"):
            value = self._apply(sign, Fraction(0), self._signed())
        elif self._take("√"):
            value = self._apply("sqrt", self._signed())
        else:
            value = self._power()
        self._depth -= 1
        return value

    def _power(self) -> Fraction:
        value = self._atom()
        if suffix := self._take("!", "%", "°"):
            value = self._apply(suffix, value)
        return self._apply("^", value, self._signed()) if self._take("^") else value

    def _atom(self) -> Fraction:
        if isinstance(number := self._next, Fraction):
            self._position += 1
            return self._apply("+", Fraction(0), number)  # applies the size limits
        if constant := self._take(*CONSTANTS):
            return self._apply(constant)
        if function := self._take(*FUNCTIONS):
            return self._apply(function, *self._arguments(function))
        self.expect("(")
        value = self.sum()
        self.expect(")")
        return value

    def _arguments(self, function: str) -> list[Fraction]:
        if not self._take("("):
            raise ToolError(f"{function} needs brackets: {function}(…)")
        listed = self._opens_list() and self._take("(")
        values = [self.sum()]
        while self._take(","):
            values.append(self.sum())
        if listed:
            self.expect(")")
        self.expect(")")
        return values

    def _opens_list(self) -> bool:
        """Return whether a bracketed list comes next, as in sum([1, 2])."""
        depth = 0
        for token in self._tokens[self._position :]:
            depth += (token == "(") - (token == ")")
            if depth <= 0 or (depth == 1 and token == ","):
                break
        return depth == 1 and token == ","

    @property
    def _next(self) -> Token | None:
        return self._tokens[self._position]

    def _take(self, *wanted: str) -> str | None:
        if isinstance(token := self._next, str) and token in wanted:
            self._position += 1
            return token
        return None

    def _unexpected(self) -> ToolError:
        token = self._next
        if token is None:
            return ToolError(f"The expression is incomplete. {_EXAMPLE}")
        if isinstance(token, Fraction):
            return ToolError(f"An operator is missing before a number. {_EXAMPLE}")
        if token[0].isalpha():
            known = choices(token, [*FUNCTIONS, *CONSTANTS], limit=6)
            return ToolError(f"Unknown word {token[:40]!r}. Leave out units and variables. Known: {known}.")
        return ToolError(f"Unexpected {token!r}. {_EXAMPLE}")
