"""Splits a model's SQL into statements. Permissions are enforced by the database, not here."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

from handrail.base.errors import ToolError
from handrail.tools.builtin.fences import strip_fence

MAX_SQL_CHARS = 1_000_000
_SHARED = r"""'[^']*'? | (?:"[^"]*"?)+ | [\w$\x80-\U0010ffff]+ | \S"""
_TOKENS = {
    "sqlite": re.compile(rf"--[^\n]* | /\*.*?(?:\*/|\Z) | `[^`]*`? | \[[^\]]*\]? | {_SHARED}", re.X | re.S | re.A),
    "postgresql": re.compile(
        rf"""--[^\r\n]* | /\* | [eE]'(?:[^'\\]|\\.|'')*+'?
           | (\$(?:[A-Za-z_\x80-\U0010ffff][\w\x80-\U0010ffff]*+)?\$).*?(?:\1|\Z) | {_SHARED}""",
        re.X | re.S | re.A,
    ),
}
_COMMENT_MARK = re.compile(r"/\*|\*/")
_WHOLE_TABLE = re.compile(r'(?:drop table(?: if exists)?|truncate(?: table)?)\s+((?:[\w.]|"[^"]*")+)[\w\s]*', re.I)
_PLAIN_BEGIN = re.compile(r"(begin|start)( (deferred|immediate|exclusive))?( (transaction|work))?")
_PLAIN_COMMIT = re.compile(r"(commit|end)( (transaction|work))?")
_TRANSACTION = re.compile(r"(begin|start|commit|end|abort|prepare transaction|rollback(?!( \w+)? to ))\b")


@dataclass(frozen=True)
class Statement:
    text: str
    """Without leading or trailing comments, so that the database sees the same first word as `verb`."""
    tokens: tuple[re.Match[str], ...]

    @property
    def verb(self) -> str:
        return self.tokens[0][0].lower()

    @property
    def first_words(self) -> str:
        return " ".join(token[0].lower() for token in self.tokens[:5])

    def has(self, word: str) -> bool:
        return any(token[0].lower() == word for token in self.tokens)

    @cached_property
    def _outer(self) -> list[re.Match[str]]:
        """The tokens outside all brackets."""
        depths = accumulate((token[0] == "(") - (token[0] == ")") for token in self.tokens)
        return [token for token, depth in zip(self.tokens, depths, strict=True) if not depth]

    def _find(self, *words: str) -> re.Match[str] | None:
        """Find the first of these keywords outside brackets, skipping the FROM of IS DISTINCT FROM."""
        for before, token in pairwise([self.tokens[0], *self._outer]):
            if token[0].lower() in words and before[0].lower() not in ("distinct", "."):
                return token
        return None

    @property
    def _row_verb(self) -> re.Match[str] | None:
        """The UPDATE or DELETE token of such a statement, also after a WITH."""
        verb = self._find("update", "delete", "insert", "replace", "select", "merge")
        is_one = verb and self.verb in ("update", "delete", "with") and verb[0].lower() in ("update", "delete")
        return verb if is_one else None

    @property
    def lacks_where(self) -> bool:
        return bool(self._row_verb) and not self._find("where")

    def count_query(self) -> str | None:
        """Return a query that counts the rows this would update, delete or drop, or None if it is too complex."""
        source, end = self.tokens[0].string, self.tokens[-1].end()
        if whole := _WHOLE_TABLE.fullmatch(self.text):
            return f"SELECT count(*) FROM {whole[1]}"
        if not (verb := self._row_verb) or self._find("limit"):
            return None
        end = returning.start() if (returning := self._find("returning")) else end
        where = self._find("where")
        condition, end = (source[where.start() : end], where.start()) if where else ("", end)
        start, others = verb.end(), self._find("from" if verb[0].lower() == "update" else "using")
        if verb[0].lower() == "delete" and (first := self._find("from")):
            start = first.end()
        if others:  # a row counts once, however many rows of the other tables it meets
            condition = f"WHERE EXISTS (SELECT 1 FROM {source[others.end() : end]}\n{condition}\n)"
        stop = self._find("set") or others
        table = source[start : stop.start() if stop else end]
        return f"{source[self.tokens[0].start() : verb.start()]}SELECT count(*) FROM {table}\n{condition}"

    def backticked(self) -> str:
        """Return the text with "name" as `name`. SQLite reads a misspelt "name" as a string, but `name` fails."""
        parts, done, shift = [], 0, self.tokens[0].start()
        for token in self.tokens:
            if len(token[0]) > 1 and token[0][0] == token[0][-1] == '"':
                name = token[0][1:-1].replace('""', '"').replace("`", "``")
                parts += [self.text[done : token.start() - shift], f" `{name}` "]
                done = token.end() - shift
        return "".join(parts) + self.text[done:]


def parse_query(sql: str, dialect: str) -> Statement:
    first, *others = split(sql, dialect)
    if others:
        raise ToolError("Give one statement in each call.")
    return first


def parse_transaction(sql: str, dialect: str) -> list[Statement]:
    """Split SQL that will run as one transaction. An enclosing BEGIN and COMMIT are redundant and dropped."""
    statements = split(sql, dialect)
    if statements[1:] and _PLAIN_BEGIN.fullmatch(statements[0].first_words):
        del statements[0]
    if statements[1:] and _PLAIN_COMMIT.fullmatch(statements[-1].first_words):
        del statements[-1]
    if any(_TRANSACTION.match(statement.first_words) for statement in statements):
        raise ToolError("All statements run as one transaction. Leave out BEGIN, COMMIT and ROLLBACK.")
    return statements


def split(sql: str, dialect: str) -> list[Statement]:
    if len(sql) > MAX_SQL_CHARS or re.search(r"[\x00\ud800-\udfff]", sql):
        raise ToolError(f"The SQL must be plain text of at most {MAX_SQL_CHARS} characters.")
    sql = strip_fence(sql)
    groups: list[list[re.Match[str]]] = [[]]
    depth, in_body, in_trigger, before = 0, False, False, ""
    for token in _tokens(sql, dialect):
        word, group = token[0].lower(), groups[-1]
        if word == ";" and not in_body and depth <= 0:
            groups.append([])
            depth, in_trigger = 0, False
            continue
        group.append(token)
        depth += (word == "(") - (word == ")")
        # The body of a trigger or function holds statements of its own.
        if group[0][0].lower() == "create":
            in_trigger |= dialect == "sqlite" and word == "trigger" and len(group) <= 3
            if (in_trigger and word == "begin") or (before, word) == ("begin", "atomic"):
                in_body = True
            elif word == "end" and before in (";", "atomic"):
                in_body = False
        before = word
    statements = [Statement(sql[group[0].start() : group[-1].end()], tuple(group)) for group in groups if group]
    if not statements:
        raise ToolError("The SQL is empty. Write a statement, such as SELECT * FROM a_table.")
    return statements


def _tokens(sql: str, dialect: str) -> Iterator[re.Match[str]]:
    position = 0
    while token := _TOKENS[dialect].search(sql, position):
        position = token.end()
        if token[0] == "/*":  # PostgreSQL's comments nest
            depth = 1
            while depth and (mark := _COMMENT_MARK.search(sql, position)):
                depth, position = depth + (1 if mark[0] == "/*" else -1), mark.end()
            if depth:
                return
        elif not token[0].startswith(("--", "/*")):
            yield token
