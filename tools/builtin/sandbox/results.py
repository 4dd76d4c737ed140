"""Turns a finished run into the tool's result, or into an error that says what to try."""

import signal

from handrail.base.errors import ToolError, choices
from handrail.base.secrets import excerpt
from handrail.prompts import render
from handrail.tools.builtin.sandbox.file_formats import describe_files
from handrail.tools.builtin.sandbox.process import Outcome, memory_limit_message
from handrail.tools.builtin.sandbox.program import Program
from handrail.tools.builtin.sandbox.runtime import is_installed
from handrail.tools.builtin.sandbox.workspace_view import MAX_ENTRIES

_ERROR_CHARS = 1_000
_ADVICE = {
    "PermissionError": "sandbox/denied",
    "URLError": "sandbox/denied",
    "ConnectionError": "sandbox/denied",
    "gaierror": "sandbox/denied",
    "SQLITE_READONLY": "sandbox/denied",
    "SQLITE_READONLY_DIRECTORY": "sandbox/sqlite",
    "EOFError": "sandbox/no_input",
}


def result_of(program: Program, outcome: Outcome) -> str:
    failed = bool(outcome.exceeded or outcome.exit_code)
    files = outcome.view.files
    notes = describe_files(
        {name: files[name] for name in outcome.events.get("opened", []) if name in files}, failed=failed
    )
    if skipped := outcome.view.skipped:
        notes.append(render("sandbox/skipped", count=f"{MAX_ENTRIES:,}", folders=choices("", skipped, 5)))
    if not failed:
        return "\n".join([outcome.output or render("sandbox/no_output"), *notes])
    printed = render("sandbox/printed", output=outcome.output) if outcome.output else ""
    raise ToolError("\n".join(filter(None, [*_describe_failure(program, outcome), *notes, printed])))


def missing_module_message(name: str) -> str:
    installed = [package for package in ("pandas", "numpy", "openpyxl") if is_installed(package)]
    return render(
        "sandbox/no_module", name=name, available=", ".join(["the standard library (such as csv)", *installed])
    )


def _describe_failure(program: Program, outcome: Outcome) -> list[str]:
    if outcome.exceeded:
        return [outcome.exceeded]
    last = {kind: texts[-1] for kind, texts in outcome.events.items()}
    if "error" not in last:
        if outcome.exit_code < 0:
            return [render("sandbox/crashed", cause=signal.strsignal(-outcome.exit_code))]
        return [render("sandbox/exit_code", code=outcome.exit_code)]
    line = last.get("line", "")[:9]
    quoted = program.quote_line(int(line)) if line.isdecimal() else ""
    advice = _advice(last.get("error_type", ""), last.get("missing", "")[:200], outcome)
    return [excerpt(last["error"], 0, _ERROR_CHARS), quoted, advice]


def _advice(error_type: str, missing: str, outcome: Outcome) -> str:
    if error_type.endswith("MemoryError"):  # numpy has a subclass
        return memory_limit_message()
    if error_type == "ModuleNotFoundError":
        return missing_module_message(missing)
    if error_type == "FileNotFoundError":
        return render("sandbox/no_file", names=choices(missing, list(outcome.view.files)[:1_000]))
    return render(_ADVICE[error_type]) if error_type in _ADVICE else ""
