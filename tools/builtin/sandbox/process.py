"""Starts the worker, collects its output, and ends it when it passes a limit."""

import json
import os
import selectors
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import psutil

from handrail.base.errors import ToolError
from handrail.base.settings import Settings
from handrail.prompts import render
from handrail.tools.builtin.sandbox import runtime
from handrail.tools.builtin.sandbox.output import CapturedOutput
from handrail.tools.builtin.sandbox.worker.job import Job
from handrail.tools.builtin.sandbox.workspace_view import RUN_FOLDER_PREFIX, WorkspaceView, build_view

TIMEOUT_SECONDS = 60.0
MAX_MEMORY_BYTES = 2 * 2**30
MAX_THREADS = 128
MAX_SCRATCH_BYTES = 256 * 2**20
MAX_SCRATCH_ENTRIES = 10_000
_CHECK_SECONDS = 0.1
_MAX_REPORT_BYTES = 2**21
_START = "import sys; sys.path.append(sys.argv[1]); from worker.main import main; main()"


@dataclass(frozen=True)
class Outcome:
    output: str
    exit_code: int
    exceeded: str | None
    """What to tell the model, if the worker was ended for passing a limit."""
    events: dict[str, list[str]]
    """The worker's report, by kind. The code can forge it, so it is only ever shown."""
    view: WorkspaceView


def run_confined(code: str, settings: Settings) -> Outcome:
    with _temporary_folder() as folder, (folder / "report").open("w+b") as report:
        view, scratch = build_view(folder / "workspace", settings), folder / "tmp"
        scratch.mkdir()
        output = CapturedOutput()
        with _start(_job(code, view, scratch, report), runtime.environment(settings, scratch)) as worker:
            try:
                exceeded = _watch(worker, output, scratch)
            finally:
                worker.kill()
        events = _read_events(report)
    if "confined" not in events and not exceeded:
        cause = str(output).rpartition("\n")[2] or f"exit code {worker.returncode}"
        raise ToolError(f"The sandbox could not be set up, so the code did not run: {cause}")
    return Outcome(str(output), worker.returncode, exceeded, events, view)


def memory_limit_message() -> str:
    return render("sandbox/memory", mib=MAX_MEMORY_BYTES // 2**20)


def _job(code: str, view: WorkspaceView, scratch: Path, report: IO[bytes]) -> Job:
    readable = runtime.readable_paths()
    for path in readable:
        if view.workspace and view.workspace.is_relative_to(os.path.realpath(path)):
            raise ToolError(f"The sandbox cannot hide files in {path}, which Python needs. Use another workspace.")
    return Job(
        code=code,
        import_path=runtime.import_path(),
        runtime=readable,
        view=str(view.folder),
        workspace=str(view.workspace) if view.workspace else None,
        files=list(view.files.values()),
        excluded=view.excluded,
        scratch=str(scratch),
        canary=report.name,
        report_fd=report.fileno(),
        seconds=TIMEOUT_SECONDS,
        memory_bytes=MAX_MEMORY_BYTES,
        scratch_bytes=MAX_SCRATCH_BYTES,
    )


def _start(job: Job, environment: dict[str, str]) -> subprocess.Popen[bytes]:
    # A file and not a pipe: a process forked meanwhile would hold a pipe open, and the worker would wait for its end.
    with tempfile.TemporaryFile() as stdin:
        stdin.write(json.dumps(job).encode())
        stdin.seek(0)
        return subprocess.Popen(
            [sys.executable, "-I", "-S", "-B", "-X", "utf8", "-c", _START, str(Path(__file__).parent)],
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=job.view,
            env=environment,
            pass_fds=[job.report_fd],
            start_new_session=True,
        )


def _watch(worker: subprocess.Popen[bytes], output: CapturedOutput, scratch: Path) -> str | None:
    """Collect output until the worker ends, or return the message for the first limit that it passes."""
    assert worker.stdout
    deadline, next_check = time.monotonic() + TIMEOUT_SECONDS, time.monotonic() + _CHECK_SECONDS
    with selectors.DefaultSelector() as selector:
        selector.register(worker.stdout, selectors.EVENT_READ)
        while True:
            ended = worker.poll() is not None
            if not selector.get_map():  # the output is closed, but the code may still run
                with suppress(subprocess.TimeoutExpired):
                    worker.wait(_CHECK_SECONDS)
                    return None
            elif selector.select(0 if ended else _CHECK_SECONDS):
                output.add(data := os.read(worker.stdout.fileno(), 2**16))
                if not data:
                    selector.unregister(worker.stdout)
            elif ended:
                return None
            if not ended and time.monotonic() > deadline:
                return render("sandbox/timeout", seconds=f"{TIMEOUT_SECONDS:g}")
            if not ended and time.monotonic() > next_check:
                if exceeded := _exceeded_resource(worker.pid, scratch):
                    return exceeded
                next_check = time.monotonic() + _CHECK_SECONDS


def _exceeded_resource(pid: int, scratch: Path) -> str | None:
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        if process.memory_info().rss > MAX_MEMORY_BYTES:
            return memory_limit_message()
        if process.num_threads() > MAX_THREADS:
            return render("sandbox/threads", count=MAX_THREADS)
    if _scratch_is_full(pid, scratch):
        return render("sandbox/scratch", mib=MAX_SCRATCH_BYTES // 2**20, count=f"{MAX_SCRATCH_ENTRIES:,}")
    return None


def _scratch_is_full(pid: int, scratch: Path) -> bool:
    size, entries, folders = _deleted_bytes(pid), 0, [scratch]
    while folders and entries <= MAX_SCRATCH_ENTRIES:
        try:
            for entry in list(os.scandir(folders.pop())):
                entries += 1
                with suppress(FileNotFoundError):
                    size += entry.stat(follow_symlinks=False).st_size
                if entry.is_dir(follow_symlinks=False):
                    folders.append(Path(entry))
        except FileNotFoundError, NotADirectoryError:
            continue
        except OSError:  # a folder that cannot be measured could hold any amount
            return True
    return size > MAX_SCRATCH_BYTES or entries > MAX_SCRATCH_ENTRIES


def _deleted_bytes(pid: int) -> int:
    """The size of the process's open files that have no name, as `tempfile.TemporaryFile` makes them. Linux only."""
    size = 0
    with suppress(OSError):
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(OSError):
                status = descriptor.stat()
                size += 0 if status.st_nlink else status.st_size
    return size


def _read_events(report: IO[bytes]) -> dict[str, list[str]]:
    events: dict[str, list[str]] = {}
    report.seek(0)
    for line in report.read(_MAX_REPORT_BYTES).splitlines():
        with suppress(ValueError, TypeError, RecursionError):
            kind, text = json.loads(line)
            events.setdefault(kind, []).append(str(text).encode(errors="replace").decode())
    return events


@contextmanager
def _temporary_folder() -> Iterator[Path]:
    """Unlike `TemporaryDirectory` in some versions of Python, this never changes the mode of a link's target."""
    folder = Path(tempfile.mkdtemp(prefix=RUN_FOLDER_PREFIX)).resolve()
    try:
        yield folder
    finally:
        try:
            shutil.rmtree(folder)
        except OSError, RecursionError:  # the code made folders that are unreadable, or nested very deeply
            for command in (["chmod", "-R", "u+rwx", str(folder / "tmp")], ["rm", "-rf", str(folder)]):
                subprocess.run(command, capture_output=True)
