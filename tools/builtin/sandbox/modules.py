"""Which modules the sandbox has."""

from importlib.resources import files

BUNDLED = frozenset(
    """asyncio base64 binascii bisect collections colorsys copy csv dataclasses datetime decimal fnmatch functools
    hashlib itertools json keyword math os pathlib posixpath random re stat statistics sys time tomllib typing
    unicodedata __future__""".split()  # noqa: SIM905
)
"""The modules that Monty has."""
SUPPLIED = frozenset({"collections", "csv", "glob", "heapq", "io", "operator", "pprint", "statistics", "string"})
"""The modules that `library/` adds or extends."""
PREFIX = "_handrail_"
"""The prefix of a supplied module's name inside the sandbox, since a bundled module cannot be shadowed."""

_FOR_TABLES = ("pandas", "numpy", "polars", "scipy", "openpyxl")
_USEFUL = "csv, statistics, math, json, re, datetime, collections, itertools, decimal, random, pathlib"


def source(name: str) -> str:
    return files("handrail.tools.builtin.sandbox.library").joinpath(f"{name}.py").read_text(encoding="utf-8")


def missing_module_error(name: str) -> str:
    if name in _FOR_TABLES:
        return (
            f"The sandbox has no {name}. Use lists, statistics and csv: "
            'rows = list(csv.DictReader(open("file.csv"))), then float(row["column"]).'
        )
    return f"The sandbox has no module {name}, and no network. Use {_USEFUL}."
