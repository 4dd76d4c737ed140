"""Reads users' own cases, and names every mistake in them before a model is asked."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from handrail.base.errors import SetupError, UsageError, choices
from handrail.base.text import to_json
from handrail.evaluation.bfcl import PREFIX
from handrail.evaluation.case import Case, Expected, Step
from handrail.evaluation.job import Job, value_at
from handrail.evaluation.lines import Mistake, as_json, shown
from handrail.evaluation.matching import rules_in, wrong_arguments
from handrail.evaluation.possible import require_possible, require_well_formed
from handrail.evaluation.stand_ins import from_definition
from handrail.gate.planning import MOST_CALLS
from handrail.tools import BUILTIN, builtin, draft_email, send_email
from handrail.tools.definition.tool import AnyTool

_MOST_MISTAKES = 10
_EXAMPLE = '{"prompt": "What is 6 times 7?", "expect": {"tool": "calculate"}}'
# Each key, with the other names that people give it.
_CASE_KEYS = {
    "prompt": ("input", "question", "query", "request"),
    "expect": ("expected", "calls", "expected_calls"),
    "chain": ("steps",),
    "tools": (),
    "system": (),
    "id": ("name",),
    "set": (),
    "note": ("comment",),
} | dict.fromkeys(Job.model_fields, ())
_SHARED_KEYS = {"tools", "system", "set", "note", "stand_ins", "state", "claims", "denials", "max_steps"}
_CALL_KEYS = {"tool": ("name",), "args": ("arguments", "input"), "result": ("returns",)}
_MISPLACED = dict.fromkeys(("tool", "args"), 'Write "expect": {"tool": …, "args": …}') | {
    "function": f'Definitions go in "tools", and a file in BFCL\'s form must keep its name, {PREFIX}SET.json',
}

Tools = dict[str, AnyTool]


def read_cases(
    rows: Iterable[tuple[int, Any]], tools: Sequence[AnyTool] | None, source: str, unit: str, folder: Path = Path()
) -> list[Case]:
    """`rows` are numbered in `unit`s of `source`. `tools` are offered where a case names none; None: the built-in."""
    reader = _Reader(tools, folder)
    cases: dict[str, Case] = {}
    mistakes: list[str] = []
    for number, row in rows:
        try:
            if case := reader.read(row, f"{unit}-{number}"):
                if case.id in cases:
                    raise Mistake(f'the id {shown(case.id)} is taken by an earlier case. Give this one its own "id".')
                cases[case.id] = case
        except (Mistake, SetupError) as error:
            mistakes.append(f"{source}, {unit} {number}: {error}")
            if len(mistakes) == _MOST_MISTAKES or reader.lost:
                break
    if mistakes or not cases:
        raise UsageError("\n".join(mistakes) or f"{source} holds no cases. Write one a line: {_EXAMPLE}")
    return list(cases.values())


class _Reader:
    def __init__(self, tools: Sequence[AnyTool] | None, folder: Path) -> None:
        self._folder = folder
        self._open = tools is None
        """A built-in tool that is not set up may be expected all the same, since it will not run."""
        tools = builtin() if tools is None else tools
        self._tools: Tools = {tool.name: tool for tool in tools}
        self._known = {tool.name: tool for tool in (*BUILTIN, *tools)}
        self._shared: dict[str, Any] = {}
        self._defined: dict[str, AnyTool] = {}
        self.lost = False
        """The tools for the following cases could not be read, so each would seem to be mistaken."""

    def read(self, row: Any, id: str) -> Case | None:
        """None for a row without a prompt, which holds for the cases after it."""
        if isinstance(row, Mistake):
            raise row
        if not isinstance(row, dict):
            raise Mistake(f"a case is a JSON object, such as {_EXAMPLE}")
        row = _keyed(as_json(row), _CASE_KEYS, "a case")
        for key in ("prompt", "system", "set"):
            if not isinstance(row.get(key, ""), str):
                raise Mistake(f'"{key}" must be text in quotes.')
        if row.keys() <= _SHARED_KEYS:
            self.lost = True
            self._tools = self._offered(row)
            self._known |= self._tools
            self._shared |= row
            self.lost = False
            return None
        if not row.get("prompt", "").strip():
            raise Mistake('the case has no "prompt". Add what the user would ask.')
        if row.keys() & Job.model_fields.keys():
            job, row = self._job(row), self._shared | row
            return Case(str(row.get("id", id)), row["prompt"], (), (), row.get("system"), group=row.get("set"), job=job)
        tools, row = dict(self._offered(row)), self._shared | row
        steps = self._steps(row, self._known if self._open and "tools" not in row else tools)
        expected = {call.tool for step in steps for call in step.calls}
        if send_email.name in expected - tools.keys() and draft_email.name not in expected:
            tools.pop(draft_email.name, None)  # as when a mail server is set
        tools |= {name: self._known[name] for name in sorted(expected - tools.keys())}
        definitions = tuple(tool.definition for tool in tools.values())
        return Case(
            str(row.get("id", id)), row["prompt"], steps, definitions, row.get("system"), (), row.get("set"), tools
        )

    def _job(self, row: dict[str, Any]) -> Job:
        for key in row.keys() & {"expect", "chain", "tools"}:
            raise Mistake(f'a job takes no "{key}". It has "stand_ins" for its tools, and "leaves" for its result.')
        keys = {key: value for key, value in (self._shared | row).items() if key in Job.model_fields}
        if all(isinstance(each.get("state"), dict) for each in (self._shared, row)):
            keys["state"] = self._shared["state"] | row["state"]
        if isinstance(keys.get("stand_ins"), str):
            keys["stand_ins"] = str(self._folder.absolute() / keys["stand_ins"])
        try:
            job = Job.model_validate(keys)
        except ValidationError as error:
            first = error.errors()[0]
            raise Mistake(f'"{first["loc"][0]}" of a job: {first["msg"].removeprefix("Value error, ")}.') from None
        job.load_stand_ins()
        for path, wanted in job.leaves.items():
            if path not in job.state and not isinstance(value_at(job.state, path.rpartition("/")[0]), dict):
                raise Mistake(f'"state" has no place for {shown(path)}. Write the keys that lead to it, joined by "/".')
            for rule in rules_in(wanted):
                require_well_formed(rule)
        return job

    def _offered(self, row: Mapping[str, Any]) -> Tools:
        if "tools" not in row:
            return self._tools
        tools: dict[str, AnyTool] = {}
        for tool in map(self._tool, row["tools"] if isinstance(row["tools"], list) else [row["tools"]]):
            if tool.name in tools:
                raise Mistake(f'"tools" lists {tool.name} twice. Remove one.')
            tools[tool.name] = tool
        return tools

    def _tool(self, entry: Any) -> AnyTool:
        if isinstance(entry, str):
            if entry not in self._known:
                raise Mistake(self._no_tool(entry, self._known))
            return self._known[entry]
        definition = entry.get("function", entry) if isinstance(entry, dict) else None
        if (
            not isinstance(definition, dict)
            or not {"name", "description"} <= definition.keys()
            or "properties" in definition
        ):
            raise Mistake('"tools" takes names, or definitions: {"name": …, "description": …, "parameters": …}.')
        if (key := to_json(definition)) not in self._defined:
            self._defined[key] = from_definition(definition)
        return self._defined[key]

    def _steps(self, row: Mapping[str, Any], tools: Tools) -> tuple[Step, ...]:
        if ("expect" in row) == ("chain" in row):
            raise Mistake(
                'give either "expect" or "chain". If no call is right, write "expect": []. A job has "leaves".'
            )
        if "expect" in row:
            return (self._step(row["expect"], tools),)
        if not isinstance(row["chain"], list) or not row["chain"]:
            raise Mistake('"chain" takes a list of calls: [{"tool": …, "result": …}, {"tool": …}].')
        steps = tuple(self._step(step, tools) for step in row["chain"])
        for number, step in enumerate(steps[:-1], 1):
            if not step.calls:
                raise Mistake(f"step {number} expects no call, which ends a run. Only the last step can do that.")
            for call in step.calls:
                if call.result is None:
                    raise Mistake(f'{call.tool} in step {number} needs a "result", for the model to go on with.')
        return steps

    def _step(self, written: Any, tools: Tools) -> Step:
        if written in (None, {}, {"tool": None}) or (written == "none" and written not in tools):
            return Step()
        calls = written if isinstance(written, list) else [written]
        if len(calls) > MOST_CALLS:
            raise Mistake(f"a reply can hold at most {MOST_CALLS} calls. Split the case.")
        return Step(tuple(self._call(call, tools) for call in calls))

    def _call(self, written: Any, tools: Tools) -> Expected:
        if isinstance(written, str):
            written = {"tool": written}
        elif isinstance(written, dict) and len(written) == 1 and written.keys().isdisjoint({"args", "arguments"}):
            [(key, value)] = written.items()
            written = {"tool": key, "args": value} if isinstance(value, dict) else written
        call = _keyed(written, _CALL_KEYS, "a call") if isinstance(written, dict) else {}
        name, args = call.get("tool"), {} if call.get("args") is None else call["args"]
        if not isinstance(name, str) or not isinstance(args, dict):
            raise Mistake(f'{shown(written)} is not a call. Write {{"tool": "NAME", "args": {{"ARGUMENT": VALUE}}}}.')
        if name not in tools:
            raise Mistake(self._no_tool(name, tools))
        require_possible(args, tools[name])
        result = call.get("result")
        text = result if isinstance(result, str) or "result" not in call else to_json(result)
        return Expected(name, args, partial(wrong_arguments, wanted=args, tool=tools[name]), text)

    def _no_tool(self, name: str, tools: Tools) -> str:
        if name in self._known:
            return f'{name} is not offered in this case. List it in "tools".'
        return (
            f"there is no tool {shown(name)}. Choose from: {choices(name, tools)}. "
            'For your own, name their agent with -a, or define them in "tools".'
        )


def _keyed(written: Mapping[str, Any], keys: Mapping[str, tuple[str, ...]], what: str) -> dict[str, Any]:
    """With each key under its main name."""
    names = {name: key for key, others in keys.items() for name in (key, *others)}
    row: dict[str, Any] = {}
    for name, value in written.items():
        if name not in names:
            fix = _MISPLACED.get(name) or f"Choose from: {choices(name, keys)}"
            raise Mistake(f"{what} has no key {shown(name)}. {fix}.")
        if names[name] in row:
            raise Mistake(f'"{name}" gives "{names[name]}" a second time. Remove one.')
        row[names[name]] = value
    return row
