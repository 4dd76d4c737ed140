"""Reads a job, confines the process, and runs the job's code as `__main__`."""

import ast
import io
import json
import linecache
import os
import site
import sys
import traceback
import warnings
from types import ModuleType
from typing import Any

from .confinement import confine
from .copies import skip_metadata_in
from .job import FILE_NAME, Job
from .links import follow_file_links

_MAX_REPORTED_FILES = 100
_MAX_ERROR_CHARS = 100_000


class _Output(io.FileIO):
    """Standard output, which counts its writes."""

    writes = 0

    def write(self, data: Any) -> int:
        self.writes += 1
        return super().write(data)


def main() -> None:
    job = Job(*json.load(sys.stdin))
    confine(job)
    _report(job, "confined", "")
    follow_file_links()
    if sys.platform == "linux":
        skip_metadata_in(job.scratch)
    _report_opened_files(job)
    try:
        _execute(job.code, _become_script(job))
    except SystemExit:
        raise
    except BaseException as error:
        _report_error(job, error)
        sys.stdout.flush()
        os._exit(1)  # without waiting for the code's threads


def _become_script(job: Job) -> dict[str, Any]:
    """Set the interpreter up as for a script in the working folder, and return the script's globals."""
    for name in [name for name in sys.modules if name.partition(".")[0] == __package__]:
        del sys.modules[name]  # the workspace may have a module of the same name
    script = sys.modules["__main__"] = ModuleType("__main__")
    script.__file__ = f"{job.view}/{FILE_NAME}"
    sys.argv, sys.path = [FILE_NAME], [job.view, *job.import_path]
    site.setquit()
    site.sethelper()
    linecache.cache[FILE_NAME] = (len(job.code), None, [f"{line}\n" for line in job.code.split("\n")], FILE_NAME)
    return vars(script)


def _execute(code: str, namespace: dict[str, Any]) -> None:
    """Run the code. As in a notebook, show the value of a final expression, unless that expression itself prints."""
    output = _Output(1, "w", closefd=False)
    stdout = sys.stdout = io.TextIOWrapper(io.BufferedWriter(output), "utf-8", "backslashreplace", line_buffering=True)
    vars(sys)["__stdout__"] = stdout
    with warnings.catch_warnings(action="ignore"):  # such as of "\d", which says nothing about the result
        tree = ast.parse(code, FILE_NAME)
        last = tree.body[-1].value if isinstance(tree.body[-1], ast.Expr) else None
        statements = compile(ast.Module(tree.body[:-1] if last else tree.body, []), FILE_NAME, "exec")
        expression = compile(ast.Expression(last or ast.Constant(None, lineno=1, col_offset=0)), FILE_NAME, "eval")

    def count_writes() -> int:
        if not stdout.closed:
            stdout.flush()
        return output.writes

    exec(statements, namespace)
    before = count_writes()
    value = eval(expression, namespace)
    if value is not None and count_writes() == before:
        print(value)  # noqa: T201


def _report(job: Job, kind: str, text: str) -> None:
    os.write(job.report_fd, json.dumps([kind, text]).encode() + b"\n")


def _report_opened_files(job: Job) -> None:
    """Report the workspace's files that the code opens, so that the model can be shown their format."""
    folders = tuple(f"{folder}/" for folder in (job.view, job.workspace) if folder)
    seen: set[str] = set()

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(arguments[0], str | bytes | os.PathLike) and len(seen) < _MAX_REPORTED_FILES:
            path = os.path.abspath(os.fsdecode(arguments[0]))  # noqa: PTH100
            if path.startswith(folders) and not path.endswith((".py", ".pyc")) and path not in seen:
                seen.add(path)
                _report(job, "opened", next(path.removeprefix(each) for each in folders if path.startswith(each)))

    sys.addaudithook(on_event)


def _report_error(job: Job, error: BaseException) -> None:
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == FILE_NAME]
    _report(job, "error", "".join(traceback.format_exception_only(error)).strip()[:_MAX_ERROR_CHARS])
    _report(job, "error_type", getattr(error, "sqlite_errorname", type(error).__name__))
    if lines:
        _report(job, "line", str(lines[-1]))
    if isinstance(error, ModuleNotFoundError | FileNotFoundError):
        _report(job, "missing", str(error.name if isinstance(error, ImportError) else error.filename)[:1000])
