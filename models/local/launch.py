"""Starts a worker that is detached from the program which needs it, so that it can outlive that program."""

import atexit
import json
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from handrail.base.errors import ModelUnavailable
from handrail.base.forks import disown_after_fork
from handrail.models.local import registry, resources
from handrail.models.steering.engine import Abandoned

_TUNING = {
    # Threads that spin while they wait slow everything down as soon as another program wants a core.
    "CANDLE_BARRIER_POOL_SPIN_LIMIT": "0",
    # Or glibc returns each request's buffers to the system, and the next request has to fault them in again.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**29),
}
_THREADS = ("CANDLE_NUM_THREADS", "RAYON_NUM_THREADS")
_INHERITED = (
    *_TUNING,
    *_THREADS,
    *("PATH", "HOME", "USERPROFILE", "SYSTEMROOT", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "HF_HOME"),
    *("LANG", "LC_ALL", "LC_CTYPE", "PYTHONHOME", "PYTHONUTF8", "PYTHONDONTWRITEBYTECODE"),
)
"""The only variables that a worker gets. The others may hold keys and passwords."""
_STALL_SECONDS = 10.0


class Refused(Exception):
    """mistral.rs would not load a model or take a request. The message is its own."""


class Stalled(Refused):
    """mistral.rs deadlocked while it wrote quantised weights."""


class WorkerStopped(ModelUnavailable):
    def __init__(self) -> None:
        super().__init__(
            "The embedded model stopped, through `handrail unload` or for lack of memory. "
            "Close other programs and try again, or name another model."
        )


def launch(
    model: str,
    folder: Path,
    *,
    identity: str = "",
    read: list[str] | None = None,
    write: Path | None = None,
    serve: bool = True,
) -> None:
    """Return once a new worker has loaded the weights in `folder`. Without `serve`, it has then ended."""
    weights = {"folder": str(folder), "read": read, "write": write and str(write)}
    task = {"model": model, "identity": identity, "weights": weights, "serve": serve}
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", registry.WORKER_MODULE, registry.runtime_folder()],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        encoding="utf-8",
        cwd=Path(sys.executable).anchor,
        env=_environment(),
        # A terminal's Ctrl-C ends one request, and must not cost the loaded model.
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0) | getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )
    disown_after_fork(process)
    serving = exiting = False
    stalled = threading.Event()
    if write:
        threading.Thread(target=_kill_when_idle, args=(process, stalled), daemon=True).start()

    @atexit.register
    def end_load() -> None:
        """A load takes all cores, and no other program depends on it yet."""
        nonlocal exiting
        exiting = True
        process.kill()

    try:
        assert process.stdin and process.stdout
        with process.stdout:
            with process.stdin:
                print(json.dumps(task), file=process.stdin)
            report = process.stdout.readline()
        if stalled.is_set():
            raise Stalled("It stopped working while it saved the weights.")
        if not report:
            raise Abandoned if exiting else WorkerStopped
        if problem := json.loads(report):
            raise Refused(problem)
        serving = serve
    finally:
        atexit.unregister(end_load)
        if serving:
            threading.Thread(target=process.wait, daemon=True).start()
        else:
            process.kill()
            process.wait()


def _kill_when_idle(process: subprocess.Popen[str], stalled: threading.Event) -> None:
    """Kill the process and set `stalled` once it neither computes nor waits for the disk."""
    before = None
    with suppress(psutil.Error):
        watched = psutil.Process(process.pid)
        while (used := watched.cpu_times()) != before or watched.status() == psutil.STATUS_DISK_SLEEP:
            before = used
            time.sleep(_STALL_SECONDS)
        stalled.set()
        process.kill()


def _environment() -> dict[str, str]:
    return (
        _TUNING
        # The library would start a thread for each core of the machine. On fewer, it writes at a third the speed.
        | dict.fromkeys(_THREADS, str(resources.cores()))
        | {name: os.environ[name] for name in _INHERITED if name in os.environ}
        | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, filter(None, sys.path))), "HF_HUB_OFFLINE": "1"}
    )
