"""Parses users' cases and jobs, and reports their mistakes before a model is asked."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from handrail.base.errors import SetupError, UsageError, choices, problem_in
from handrail.base.text import to_json
from handrail.evaluation.bfcl import PREFIX
from handrail.evaluation.case import Case, ExpectedCall, Step
from handrail.evaluation.expectations import require_possible, require_well_formed
from handrail.evaluation.job import Job, value_at
from handrail.evaluation.json_lines import CaseError, json_copy, short_json
from handrail.evaluation.matching import wrong_arguments
from handrail.evaluation.stand_ins import from_definition
from handrail.gate.planning import MAX_CALLS
from handrail.tools import BUILTIN, builtin, draft_email, send_email
from handrail.tools.definition.tool import AnyTool

_MAX_ERRORS = 10
_EXAMPLE = '{"prompt": "What is 6 times 7?", "expect": {"tool": "calculate"}}'
# Each key, with its aliases.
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
    """Parse numbered rows into cases. Raises `UsageError`, which names mistakes as "`source`, `unit` N".

    `tools` (default: the built-in ones) are offered where a case lists none. Stand-ins are looked for in `folder`.
    """
    parser = _CaseParser(tools, folder)
    cases: dict[str, Case] = {}
    mistakes: list[str] = []
    for number, row in rows:
        try:
            if case := parser.parse(row, f"{unit}-{number}"):
                if case.id in cases:
                    raise CaseError(
                        f'the id {short_json(case.id)} is taken by an earlier case. Give this one its own "id".'
                    )
                cases[case.id] = case
        except (CaseError, SetupError) as error:
            mistakes.append(f"{source}, {unit} {number}: {error}")
            if len(mistakes) == _MAX_ERRORS or parser.header_failed:
                break
    if mistakes or not cases:
        raise UsageError("\n".join(mistakes) or f"{source} holds no cases. Write one a line: {_EXAMPLE}")
    return list(cases.values())


class _CaseParser:
    def __init__(self, tools: Sequence[AnyTool] | None, folder: Path) -> None:
        self._folder = folder
        self._any_built_in = tools is None
        """A built-in tool that is not set up may be expected all the same, since it will not run."""
        tools = builtin() if tools is None else tools
        self._tools: Tools = {tool.name: tool for tool in tools}
        self._known = {tool.name: tool for tool in (*BUILTIN, *tools)}
        self._shared: dict[str, Any] = {}
        self._defined: dict[str, AnyTool] = {}
        self.header_failed = False
        """The shared tools could not be read, so later cases would only give misleading errors."""

    def parse(self, row: Any, id: str) -> Case | None:
        """Return the row's case, or None for a header: a row without a prompt, which sets defaults for later rows."""
        if isinstance(row, CaseError):
            raise row
        if not isinstance(row, dict):
            raise CaseError(f"a case is a JSON object, such as {_EXAMPLE}")
        row = _canonical_keys(json_copy(row), _CASE_KEYS, "a case")
        for key in ("prompt", "system", "set"):
            if not isinstance(row.get(key, ""), str):
                raise CaseError(f'"{key}" must be text in quotes.')
        if row.keys() <= _SHARED_KEYS:
            self.header_failed = True
            self._tools = self._offered(row)
            self._known |= self._tools
            self._shared |= row
            self.header_failed = False
            return None
        if not row.get("prompt", "").strip():
            raise CaseError('the case has no "prompt". Add what the user would ask.')
        if row.keys() & Job.model_fields.keys():
            job, row = self._job(row), self._shared | row
            return Case(str(row.get("id", id)), row["prompt"], (), (), row.get("system"), group=row.get("set"), job=job)
        tools, row = dict(self._offered(row)), self._shared | row
        steps = self._steps(row, self._known if self._any_built_in and "tools" not in row else tools)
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
            raise CaseError(f'a job takes no "{key}". It has "stand_ins" for its tools, and "leaves" for its result.')
        keys = {key: value for key, value in (self._shared | row).items() if key in Job.model_fields}
        if all(isinstance(each.get("state"), dict) for each in (self._shared, row)):
            keys["state"] = self._shared["state"] | row["state"]
        if isinstance(keys.get("stand_ins"), str):
            keys["stand_ins"] = str(self._folder.absolute() / keys["stand_ins"])
        try:
            job = Job.model_validate(keys)
        except ValidationError as error:
            first = error.errors()[0]
            problem = problem_in(first).removesuffix(".")
            raise CaseError(f'"{first["loc"][0]}" of a job: {problem}.') from None
        job.load_stand_ins()
        for path, wanted in job.leaves.items():
            exists = path in job.state or value_at(job.state, path) is not None
            if not exists and not isinstance(value_at(job.state, path.rpartition("/")[0]), dict):
                raise CaseError(
                    f'"state" has no place for {short_json(path)}. Write the keys that lead to it, joined by "/".'
                )
            require_well_formed(wanted)
        return job

    def _offered(self, row: Mapping[str, Any]) -> Tools:
        if "tools" not in row:
            return self._tools
        tools: dict[str, AnyTool] = {}
        for tool in map(self._tool, row["tools"] if isinstance(row["tools"], list) else [row["tools"]]):
            if tool.name in tools:
                raise CaseError(f'"tools" lists {tool.name} twice. Remove one.')
            tools[tool.name] = tool
        return tools

    def _tool(self, entry: Any) -> AnyTool:
        if isinstance(entry, str):
            if entry not in self._known:
                raise CaseError(self._no_tool(entry, self._known))
            return self._known[entry]
        definition = entry.get("function", entry) if isinstance(entry, dict) else None
        if (
            not isinstance(definition, dict)
            or not {"name", "description"} <= definition.keys()
            or "properties" in definition
        ):
            raise CaseError('"tools" takes names, or definitions: {"name": …, "description": …, "parameters": …}.')
        if (key := to_json(definition)) not in self._defined:
            self._defined[key] = from_definition(definition)
        return self._defined[key]

    def _steps(self, row: Mapping[str, Any], tools: Tools) -> tuple[Step, ...]:
        if ("expect" in row) == ("chain" in row):
            raise CaseError(
                'give either "expect" or "chain". If no call is right, write "expect": []. A job has "leaves".'
            )
        if "expect" in row:
            return (self._step(row["expect"], tools),)
        if not isinstance(row["chain"], list) or not row["chain"]:
            raise CaseError('"chain" takes a list of calls: [{"tool": …, "result": …}, {"tool": …}].')
        steps = tuple(self._step(step, tools) for step in row["chain"])
        for number, step in enumerate(steps[:-1], 1):
            if not step.calls:
                raise CaseError(f"step {number} expects no call, which ends a run. Only the last step can do that.")
            for call in step.calls:
                if call.result is None:
                    raise CaseError(f'{call.tool} in step {number} needs a "result", for the model to go on with.')
        return steps

    def _step(self, written: Any, tools: Tools) -> Step:
        if written in (None, {}, {"tool": None}) or (written == "none" and written not in tools):
            return Step()
        calls = written if isinstance(written, list) else [written]
        if len(calls) > MAX_CALLS:
            raise CaseError(f"a reply can hold at most {MAX_CALLS} calls. Split the case.")
        return Step(tuple(self._call(call, tools) for call in calls))

    def _call(self, written: Any, tools: Tools) -> ExpectedCall:
        if isinstance(written, str):
            written = {"tool": written}
        elif isinstance(written, dict) and len(written) == 1 and written.keys().isdisjoint({"args", "arguments"}):
            [(key, value)] = written.items()
            written = {"tool": key, "args": value} if isinstance(value, dict) else written
        call = _canonical_keys(written, _CALL_KEYS, "a call") if isinstance(written, dict) else {}
        name, args = call.get("tool"), {} if call.get("args") is None else call["args"]
        if not isinstance(name, str) or not isinstance(args, dict):
            raise CaseError(
                f'{short_json(written)} is not a call. Write {{"tool": "NAME", "args": {{"ARGUMENT": VALUE}}}}.'
            )
        if name not in tools:
            raise CaseError(self._no_tool(name, tools))
        require_possible(args, tools[name])
        result = call.get("result")
        text = result if isinstance(result, str) or "result" not in call else to_json(result)
        return ExpectedCall(name, args, partial(wrong_arguments, wanted=args, tool=tools[name]), text)

    def _no_tool(self, name: str, tools: Tools) -> str:
        if name in self._known:
            return f'{name} is not offered in this case. List it in "tools".'
        return (
            f"there is no tool {short_json(name)}. Choose from: {choices(name, tools)}. "
            'For your own, name their agent with -a, or define them in "tools".'
        )


def _canonical_keys(written: Mapping[str, Any], keys: Mapping[str, tuple[str, ...]], what: str) -> dict[str, Any]:
    """Replace aliases by their keys, and refuse unknown or repeated keys."""
    names = {name: key for key, others in keys.items() for name in (key, *others)}
    row: dict[str, Any] = {}
    for name, value in written.items():
        if name not in names:
            fix = _MISPLACED.get(name) or f"Choose from: {choices(name, keys)}"
            raise CaseError(f"{what} has no key {short_json(name)}. {fix}.")
        if names[name] in row:
            raise CaseError(f'"{name}" gives "{names[name]}" a second time. Remove one.')
        row[names[name]] = value
    return row
