"""Loads cases from a file, dicts, BFCL or the built-in set, and filters them."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any

from handrail.agent import Agent
from handrail.base.errors import UsageError, choices
from handrail.evaluation import bfcl
from handrail.evaluation.case import Case
from handrail.evaluation.case_parser import read_cases
from handrail.evaluation.json_lines import parse_values, read_text

Source = str | os.PathLike[str] | Iterable[Mapping[str, Any] | Case] | None
BUILT_IN = Path(__file__).with_name("built_in.jsonl")
_PACKAGE = ("bfcl", "bfcl-eval")


def load_cases(
    source: Source = None,
    agent: Agent | None = None,
    *,
    sets: Sequence[str] = (),
    ids: Sequence[str] = (),
    limit: int | None = None,
) -> list[Case]:
    """Load and filter cases. Raises `UsageError`, which names each mistake.

    Args:
        source: A file of cases, the same as dicts, BFCL's folder or one of its files, or `bfcl` for its package.
            Default: the built-in set.
        agent: Whose tools a case is offered unless it names some. Default: the built-in tools.
        sets: Only the cases of these sets.
        ids: Only the cases with these ids. `*`, `?` and `[…]` work as in a shell.
        limit: Only the first so many cases of each set.
    """
    if limit is not None and (type(limit) is not int or limit < 1):
        raise UsageError("limit must be a whole number, 1 or more.")
    sets, ids = ([names] if isinstance(names, str) else list(dict.fromkeys(names)) for names in (sets, ids))
    keep = partial(_is_wanted, ids)
    cases = _load_bfcl(source, sets, ids, keep)
    if cases is None:
        cases = _load_user_cases(source, agent)
        groups = dict.fromkeys(case.group for case in cases if case.group)
        for name in sets:
            if name not in groups:
                hint = " For BFCL's, run: handrail eval bfcl" if name in bfcl.SETS else ""
                raise UsageError(f"These cases have no set {name!r}. Choose from: {choices(name, groups)}.{hint}")
        cases = [case for case in cases if keep(case.id) and (not sets or case.group in sets)]
    for pattern in ids:
        if not any(_is_wanted([pattern], case.id) for case in cases):
            raise UsageError(f"No case has the id {pattern!r}. Without an id of its own, a case is named as in line-3.")
    if not cases:
        raise UsageError("There are no cases to score.")
    counts: Counter[str | None] = Counter()
    picked = []
    for case in cases:
        counts[case.group] += 1
        if not limit or counts[case.group] <= limit:
            picked.append(case)
    return picked


def _is_wanted(ids: Sequence[str], id: str) -> bool:
    return not ids or any(id == pattern or fnmatchcase(id, pattern) for pattern in ids)


def _load_bfcl(source: Source, sets: list[str], ids: list[str], keep: Callable[[str], bool]) -> list[Case] | None:
    if not isinstance(source, str | os.PathLike):
        return None
    path = Path(source).expanduser()
    if path.name.startswith(bfcl.PREFIX) and path.suffix == ".json":
        folder, sets = path.parent, sets or [path.stem.removeprefix(bfcl.PREFIX)]
    elif path.is_dir() or (str(source) in _PACKAGE and not path.exists()):
        folder = bfcl.find_folder(path if path.is_dir() else None)
    else:
        return None
    if not sets:
        present = bfcl.sets_in(folder)
        scorable = [name for name in bfcl.SETS if name in present]
        named = [name for name in scorable if any(id.startswith(f"{name}_") for id in ids)]
        main = [name for name in scorable if name in bfcl.MAIN_SETS]
        sets = list(dict.fromkeys([*main, *named])) or scorable or present
    return [case for name in sets for case in bfcl.read_set(name, folder, keep=keep)]


def _load_user_cases(source: Source, agent: Agent | None) -> list[Case]:
    if source is None:
        cases = read_cases(parse_values(read_text(BUILT_IN)), [], "the built-in set", "line")
        return [replace(case, declared={}) for case in cases]  # advice covers only the user's own tools
    tools = agent.tools if agent else None
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        return read_cases(parse_values(read_text(path)), tools, os.fspath(source), "line", path.parent)
    rows = [source] if isinstance(source, Mapping) else list(source)
    ready = [row for row in rows if isinstance(row, Case)]
    return ready if len(ready) == len(rows) else read_cases(enumerate(rows, 1), tools, "cases", "case")
