"""Reads the single-turn Python sets of the Berkeley Function Calling Leaderboard (BFCL), version 4.

The default sets are simple_python, multiple, parallel, parallel_multiple and irrelevance, with 1,240 cases. The
`live_` sets have to be named. Multi-turn, memory, web search, Java and JavaScript sets are not read.

Tools are converted as BFCL does for OpenAI's models, and calls are judged by the rules of its AST checker, all in
one reply. Unlike on the leaderboard, Handrail's prompt, repairs and retries count, and a call must be valid. A few
of BFCL's answers break their own schema, so no model can give them here.
"""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from handrail.base.errors import UsageError, choices
from handrail.base.secrets import describe
from handrail.evaluation.bfcl_answers import OMITTED, wrong_arguments
from handrail.evaluation.case import Case, Definition, ExpectedCall, Step
from handrail.evaluation.json_lines import read_text

PREFIX = "BFCL_v4_"
MAIN_SETS = ("simple_python", "multiple", "parallel", "parallel_multiple", "irrelevance")
SETS = (
    *MAIN_SETS,
    *(f"live_{name}" for name in ("simple", "multiple", "parallel", "parallel_multiple", "irrelevance", "relevance")),
)
_UNSCORED = {
    "multi_turn": "is scored by running its tools",
    "memory": "is scored by running its tools",
    "web_search": "is scored by running its tools",
    "simple_java": "expects arguments as Java or JavaScript source text",
    "format_sensitivity": "holds no cases of its own",
}
_TYPES = {"float": "number", "dict": "object", "tuple": "array", "list": "array", "bool": "boolean"}
_JSON_TYPES = ("integer", "number", "boolean", "array", "object")
# These two are part of the benchmark's cases: BFCL adds them before any model sees a tool.
_TOOL_NOTE = " Note that the provided function is in Python 3 syntax."
_FLOAT_NOTE = " This is a float type value."


def read_set(
    name: str, folder: str | os.PathLike[str] | None = None, *, keep: Callable[[str], object] = bool
) -> list[Case]:
    """Read the cases of a set whose id `keep` accepts, from `folder` or the installed `bfcl-eval` package."""
    if name not in SETS:
        why = next((why for start, why in _UNSCORED.items() if name.startswith(start)), None)
        problem = f"BFCL's set {name} {why}, so Handrail cannot score it" if why else f"BFCL has no set {name!r}"
        raise UsageError(f"{problem}. Choose from: {choices(name, SETS)}.")
    path = find_folder(folder) / f"{PREFIX}{name}.json"
    answers: dict[str, Any] = {}
    if not name.endswith("relevance"):
        answers = {row["id"]: row.get("ground_truth") for _, row in _rows(path.parent / "possible_answer" / path.name)}
    cases = []
    for line, row in _rows(path):
        if keep(row["id"]):
            try:
                cases.append(_case(name, row, answers))
            except (AttributeError, LookupError, TypeError, ValueError) as error:
                problem = f"the case or its answer is not in BFCL's form ({describe(error)})"
                raise UsageError(f"{path}, line {line}: {problem}.") from None
    return cases


def find_folder(folder: str | os.PathLike[str] | None = None) -> Path:
    """Return the folder of the sets. `folder` may be that, an unpacked package or a clone of the repository."""
    if folder is None:
        # Importing the package would load every provider that it knows.
        spec = find_spec("bfcl_eval")
        if not spec or not spec.submodule_search_locations:
            raise UsageError("BFCL's files were not found. Name their folder, or: pip install --no-deps bfcl-eval")
        folder = spec.submodule_search_locations[0]
    for inner in ("", "data", "bfcl_eval/data", "berkeley-function-call-leaderboard/bfcl_eval/data"):
        if sets_in(Path(folder, inner)):
            return Path(folder, inner)
    raise UsageError(f"{folder} holds none of BFCL's files, such as {PREFIX}{SETS[0]}.json.")


def sets_in(folder: Path) -> list[str]:
    return [path.stem.removeprefix(PREFIX) for path in sorted(folder.glob(f"{PREFIX}*.json"))]


def to_definition(function: Mapping[str, Any]) -> Definition:
    """Convert a function from BFCL's dialect, as BFCL does for OpenAI's models."""
    converted = {
        "name": _name(function["name"]),
        "description": function.get("description", "") + _TOOL_NOTE,
        "parameters": _schema({**function["parameters"], "type": "dict"}),
    }
    return {"type": "function", "function": converted}


def _name(name: str) -> str:
    return name.replace(".", "_")


def _schema(schema: Mapping[str, Any], *, named: bool = False) -> dict[str, Any]:
    kind = schema.get("type", "any")
    result = {**schema, "type": kind if kind in _JSON_TYPES else _TYPES.get(kind, "string")}
    if kind == "float" and named:
        result |= {"format": "float", "description": schema.get("description", "") + _FLOAT_NOTE}
    if "properties" in schema:
        result["properties"] = {name: _schema(part, named=True) for name, part in schema["properties"].items()}
    if "items" in schema:
        result["items"] = _schema(schema["items"])
    return result


def _rows(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            try:
                row = json.loads(line)
            except ValueError, RecursionError:
                row = None
            if not isinstance(row, dict) or not isinstance(row.get("id"), str):
                raise UsageError(f"{path}, line {number}: this is not a JSON object with an id, as BFCL writes them.")
            yield number, row


def _case(name: str, row: Mapping[str, Any], answers: Mapping[str, Any]) -> Case:
    [messages] = row["question"]
    system = "\n\n".join(message["content"] for message in messages if message["role"] == "system")
    *history, (_, prompt) = [
        (message["role"], message["content"]) for message in messages if message["role"] != "system"
    ]
    schemas = {function["name"]: function["parameters"] for function in row["function"]}
    calls = tuple(
        ExpectedCall(
            _name(tool), _to_expectation(answer), partial(wrong_arguments, answer=answer, schema=schemas[tool])
        )
        for call in (() if name.endswith("relevance") else answers[row["id"]])
        for tool, answer in call.items()
    )
    step = Step(calls, any_call=name == "live_relevance", one_reply=True)
    tools = tuple(map(to_definition, row["function"]))
    return Case(row["id"], prompt, (step,), tools, system or None, tuple(history), name)


def _to_expectation(answer: Any) -> Any:
    """Convert an answer to the notation of Handrail's cases, to show it beside a failure."""
    if isinstance(answer, list):
        return list(map(_to_expectation, answer))
    if not isinstance(answer, dict):
        return answer
    written = {}
    for name, accepted in answer.items():
        options = accepted if isinstance(accepted, list) else [accepted]
        values = [None if option == OMITTED else _to_expectation(option) for option in options]
        written[name] = values[0] if len(values) == 1 else {"$one_of": values}
    return written
