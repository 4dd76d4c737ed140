"""Rewrites a model's Python into the subset that Monty runs. This is a convenience: no security check relies on it."""

import ast
import re
import textwrap
import warnings
from dataclasses import dataclass
from typing import Self

from handrail.base.errors import ToolError
from handrail.base.text import clip
from handrail.tools.builtin.fences import strip_fence
from handrail.tools.builtin.sandbox.modules import PREFIX, SUPPLIED

MAX_CODE_CHARS = 100_000
_IN_PRELUDE = {("sys", "exit"): "exit", ("io", "open"): "open", ("sys", "stdout", "write"): "_write"}


@dataclass(frozen=True)
class Program:
    original: str
    rewritten: str
    lines: dict[int, int]
    """Maps each statement's line in the rewritten code to its line in the original."""
    imports: list[str]
    """The modules that it imports unconditionally."""

    @classmethod
    def of(cls, code: str) -> Self:
        if len(code) > MAX_CODE_CHARS or re.search(r"[\x00\ud800-\udfff]", code):
            raise ToolError(f"The code must be plain text of at most {MAX_CODE_CHARS} characters.")
        original = textwrap.dedent(re.sub(r"\r\n?", "\n", strip_fence(code))).strip("\n")
        try:
            tree = _parsed(original)
            imports = _imports(tree)
            if not tree.body:
                raise ToolError("The code is empty. Write Python that prints its result.")
            if isinstance(last := tree.body[-1], ast.Expr):  # shown, as in a notebook
                last.value = _call("_show", last.value)
            tree = ast.fix_missing_locations(_Rewriter().visit(tree))
            rewritten = ast.unparse(tree)
            pairs = zip(_statements(_parsed(rewritten)), _statements(tree), strict=False)
        except SyntaxError as error:
            line = f"\nLine {error.lineno}: {clip((error.text or '').strip(), 200)}"
            raise ToolError(f"SyntaxError: {error.msg}{line}") from None
        except (RecursionError, MemoryError, ValueError):
            raise ToolError("The code is nested too deeply. Write it in simpler steps.") from None
        return cls(original, rewritten, {new.lineno: old.lineno for new, old in pairs}, imports)

    def quote_line(self, rewritten_line: int) -> str:
        number = self.lines[max((line for line in self.lines if line <= rewritten_line), default=min(self.lines))]
        text = self.original.split("\n")[number - 1]
        return f"Line {number}: {clip(text.strip(), 200)}"


class _Rewriter(ast.NodeTransformer):
    def visit_Import(self, node: ast.Import) -> ast.AST:
        for alias in node.names:
            if alias.name in SUPPLIED:
                alias.name, alias.asname = PREFIX + alias.name, alias.asname or alias.name
        return node

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST:
        if node.module in SUPPLIED and not node.level:
            node.module = PREFIX + node.module
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        name = _IN_PRELUDE.get(_dotted(node))
        return ast.Name(name, node.ctx) if name else self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if isinstance(node.func, ast.Attribute) and node.func.attr in ("read_text", "open"):
            node.keywords = [keyword for keyword in node.keywords if keyword.arg not in ("encoding", "errors")]
            if node.func.attr == "read_text":
                node.args = []
        return self.generic_visit(node)

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> ast.AST:
        """Wrap it in `iter`, since Monty evaluates a generator expression to a list, on which `next` fails."""
        self.generic_visit(node)
        return _call("iter", node)

    def visit_Delete(self, node: ast.Delete) -> ast.AST | list[ast.stmt]:
        self.generic_visit(node)
        statements: list[ast.stmt] = []
        for target in node.targets:
            if isinstance(target, ast.Name):
                statements.append(ast.Assign([target], ast.Constant(None)))
            elif isinstance(target, ast.Subscript) and not isinstance(target.slice, ast.Slice):
                statements.append(ast.Expr(ast.Call(ast.Attribute(target.value, "pop"), [target.slice], [])))
            else:
                return node
        return [ast.copy_location(statement, node) for statement in statements]


def _parsed(code: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):  # such as of "\d", which Python would print
        return ast.parse(code)


def _statements(tree: ast.AST) -> list[ast.stmt]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.stmt)]


def _imports(tree: ast.Module) -> list[str]:
    names = [alias.name for node in tree.body if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in tree.body if isinstance(node, ast.ImportFrom) and node.module]
    return [name.partition(".")[0] for name in names]


def _call(name: str, argument: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(name), [argument], [])


def _dotted(node: ast.expr) -> tuple[str, ...]:
    if isinstance(node, ast.Attribute):
        return (*_dotted(node.value), node.attr)
    return (node.id if isinstance(node, ast.Name) else "",)
