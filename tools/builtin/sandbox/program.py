"""Checks a model's code without running it, so that nobody is asked to approve code that cannot start."""

import ast
import re
import textwrap
import warnings
from dataclasses import dataclass
from typing import Self

from handrail.base.errors import ToolError
from handrail.base.secrets import excerpt
from handrail.tools.builtin.fences import strip_fence
from handrail.tools.builtin.sandbox.worker.job import FILE_NAME

MAX_CODE_CHARS = 100_000


@dataclass(frozen=True)
class Program:
    code: str
    imports: list[str]
    """The top-level packages that it imports unconditionally."""

    @classmethod
    def of(cls, code: str) -> Self:
        if len(code) > MAX_CODE_CHARS or re.search(r"[\x00\ud800-\udfff]", code):
            raise ToolError(f"The code must be plain text of at most {MAX_CODE_CHARS} characters.")
        code = re.sub(r"\r\n?", "\n", strip_fence(code)).strip("\n")
        if code[:1].isspace():  # not otherwise, since `dedent` also empties the blank lines inside strings
            code = textwrap.dedent(code).strip("\n")
        try:
            with warnings.catch_warnings(action="ignore"):  # such as of "\d", which Python would print
                tree = ast.parse(code, FILE_NAME)
                compile(tree, FILE_NAME, "exec", dont_inherit=True)  # finds more, such as a stray `return`
        except SyntaxError as error:
            line = cls(code, []).quote_line(error.lineno or 0)
            raise ToolError(f"{type(error).__name__}: {error.msg}\n{line}".strip()) from None
        except RecursionError, MemoryError, ValueError:
            raise ToolError("The code is nested too deeply. Write it in simpler steps.") from None
        if not tree.body:
            raise ToolError("The code is empty. Write Python that prints its result.")
        return cls(code, _imports(tree))

    def quote_line(self, number: int) -> str:
        lines = self.code.split("\n")
        return f"Line {number}: {excerpt(lines[number - 1].strip(), 0, 200)}" if 0 < number <= len(lines) else ""


def _imports(tree: ast.Module) -> list[str]:
    names = [alias.name for node in tree.body if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in tree.body if isinstance(node, ast.ImportFrom) and node.module]
    return [name.partition(".")[0] for name in names]
