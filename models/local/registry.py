"""Lists and stops this user's workers. Each keeps a record of itself in a folder that no other user can enter."""

import json
import os
import stat
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

import psutil

from handrail.base.errors import ModelUnavailable
from handrail.models.local import resources

State = Literal["loading", "busy", "idle"]
WORKER_MODULE = "handrail.models.local.worker"
_EXIT_TIMEOUT = 10


@dataclass
class Record:
    pid: int
    model: str
    identity: str
    """Equal for workers with the same weights, code and interpreter."""
    state: State = "loading"
    until: float | None = None
    """When an idle worker ends, as a Unix time. None if it waits for a client to exit."""
    address: str = ""
    key: str = ""

    def path(self, folder: Path) -> Path:
        return folder / f"{self.pid}.json"

    def save(self, folder: Path) -> None:
        partial = self.path(folder).with_suffix(".partial")
        partial.write_text(json.dumps(asdict(self)))
        partial.replace(self.path(folder))

    def memory(self) -> int:
        """Bytes that stopping the worker would free. Mapped files count as free already."""
        with suppress(psutil.Error):
            info = psutil.Process(self.pid).memory_info()
            return int(info.rss - getattr(info, "shared", 0))
        return 0


def runtime_folder() -> Path:
    """Return the folder for records and sockets, and create it if need be."""
    try:
        if sys.platform == "win32":  # its temporary folder is the user's own
            (folder := Path(tempfile.gettempdir(), "handrail")).mkdir(0o700, exist_ok=True)
            return folder
        session, user = Path(os.environ.get("XDG_RUNTIME_DIR", "")), os.geteuid()
        # After `su`, the variable still names the other user's folder.
        is_own = session.is_absolute() and os.access(session, os.W_OK) and session.stat().st_uid == user
        folder = session / "handrail" if is_own else Path(tempfile.gettempdir(), f"handrail-{user}")
        folder.mkdir(0o700, exist_ok=True)
        found = folder.lstat()
        if not stat.S_ISDIR(found.st_mode) or found.st_uid != user or found.st_mode & 0o077:
            raise PermissionError(f"{folder} is not yours alone")
    except OSError as error:
        raise ModelUnavailable(
            f"The embedded model needs a private folder ({error}). Set XDG_RUNTIME_DIR to a folder of your own."
        ) from error
    return folder


def running() -> list[Record]:
    """Return the live workers, and remove the files of those that have ended."""
    folder, found = runtime_folder(), []
    for file in sorted(folder.glob("*.json")):
        with suppress(OSError, ValueError, TypeError):  # just removed, or in another version's format
            record = Record(**json.loads(file.read_bytes()))
            if _is_running(record.pid, folder):
                found.append(record)
                continue
            file.unlink()
            if record.address and sys.platform != "win32":
                (socket := Path(record.address)).unlink()
                if socket.parent != folder:
                    socket.parent.rmdir()
    return found


def stop(record: Record) -> None:
    """End a worker, and wait until its memory is free. It has nothing to save."""
    if _is_running(record.pid, runtime_folder()):
        with suppress(psutil.NoSuchProcess):
            (process := psutil.Process(record.pid)).kill()
            _wait_for_exit(process)


def idle_memory() -> int:
    """Bytes that `make_room` can free."""
    return sum(record.memory() for record in running() if record.state == "idle")


def make_room(model: str, weights: int) -> None:
    """Stop as many idle workers as the model needs. If it would not fit even then, raise and stop none."""
    resources.check_memory(model, weights, idle_memory())
    for record in sorted(running(), key=lambda record: record.until or float("inf")):
        if record.state == "idle" and resources.free_memory() < resources.memory_needed(weights):
            stop(record)


def _is_running(pid: int, folder: Path) -> bool:
    """The command line tells a worker from a later process that got the same id."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        with suppress(psutil.ZombieProcess):
            if words := process.cmdline():
                return WORKER_MODULE in words and folder.samefile(words[-1])
        _wait_for_exit(process)  # or its memory would count neither as free nor as a worker's
    return False


def _wait_for_exit(process: psutil.Process) -> None:
    """`Process.wait` would wait for the parent to reap it, which a container's first process may never do."""
    deadline = time.monotonic() + _EXIT_TIMEOUT
    with suppress(psutil.NoSuchProcess):
        while (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1) and time.monotonic() < deadline:
            time.sleep(0.01)
