"""Detects which clean-ups of a CSV file the code does itself, so that the sandbox's `csv` does not repeat them."""

import ast
import re

_DROPS_POINTS = re.compile(r"""replace\(\s*["']\.["']|sub\(\s*r?["'](\\+\.|\[\^[^\].]*,[^\].]*\])""")
_MAKES_POINTS = re.compile(r"""["'],["']\s*,\s*["']\.["']""")
_TAKES_COMMAS = re.compile(r"""translate\(|\]\.split\(\s*["'],""")
_SKIPS_TITLES = re.compile(r"(?m)^( *)next\((\w+).*\n(\1next\(\2.*\n)*\1(\w+ = )?next\(\2\b|:\n +next\(")


def handled_by(code: str) -> list[str]:
    """Return the names of the clean-ups in `code`, which has to be formatted by `ast.unparse`."""
    slices = _row_slices(ast.parse(code))
    starts = [part.lower.value for part in slices if isinstance(part.lower, ast.Constant)]
    found = {
        "commas": (_DROPS_POINTS.search(code) and _MAKES_POINTS.search(code)) or _TAKES_COMMAS.search(code),
        "titles": _SKIPS_TITLES.search(code) or any(start not in (0, 1) for start in starts),
        "totals": any(isinstance(part.upper, ast.UnaryOp) for part in slices)
        or re.search(r"(?m)\.pop\((-1)?\)$", code),
    }
    return [name for name, sign in found.items() if sign]


def _row_slices(tree: ast.AST) -> list[ast.Slice]:
    """Return the slices that are taken of a CSV reader's rows, and not of one row or cell."""
    names: set[str] = set()

    def gives_rows(node: ast.AST) -> bool:
        while isinstance(node, ast.ListComp) or (isinstance(node, ast.Call) and ast.unparse(node.func) == "list"):
            inner = [node.generators[0].iter] if isinstance(node, ast.ListComp) else node.args
            node = inner[0] if inner else ast.Pass()
        if isinstance(node, ast.Call):
            return ast.unparse(node.func).endswith(("reader", "DictReader"))
        return isinstance(node, ast.Name) and node.id in names

    for each in sorted((node for node in ast.walk(tree) if isinstance(node, ast.Assign)), key=lambda node: node.lineno):
        if gives_rows(each.value):
            names.update(target.id for target in each.targets if isinstance(target, ast.Name))
    subscripts = [node for node in ast.walk(tree) if isinstance(node, ast.Subscript) and gives_rows(node.value)]
    return [node.slice for node in subscripts if isinstance(node.slice, ast.Slice)]
