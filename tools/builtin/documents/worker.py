"""Runs a native reader in a process of its own, so that no file can exhaust or crash Handrail's."""

import atexit
import json
import os
import sys
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import Any

from handrail.base.errors import ToolError
from handrail.base.forks import disown_after_fork
from handrail.tools.builtin.documents import limits
from handrail.tools.builtin.documents.limits import too_large, too_slow

MAX_MEMORY = 2**30
_MAX_REUSE_BYTES = 10_000_000
"""Bytes. A worker that has read and written more is ended, to give its memory back."""
_MAIN = Path(__file__).with_name("isolated") / "main.py"
_idle: dict[int, Popen[bytes]] = {}
"""One worker waits for the next file, since starting takes longer than most files do. A forked child has its own."""


def run_reader(reader: str, data: bytes, name: str, **options: object) -> Generator[Any]:
    """Yield what `read(data, **options)` of a module in `isolated` yields. Close the generator to stop early."""
    job = {"reader": reader, "options": options, "size": len(data), "memory": MAX_MEMORY, "seconds": limits.TIMEOUT}
    worker, kept, size = _worker(), False, len(data)
    assert worker.stdin and worker.stdout
    try:
        with suppress(OSError):  # it has ended, and its exit code says why
            worker.stdin.writelines([json.dumps(job).encode(), b"\n", data])
            worker.stdin.flush()
        while (line := worker.stdout.readline()).endswith(b"\n"):
            if (item := json.loads(line)) is None:
                kept = size < _MAX_REUSE_BYTES and _idle.setdefault(os.getpid(), worker) is worker
                return
            size += len(line)
            yield item
        raise _exit_error(worker.wait(), name)
    finally:
        if not kept:
            _kill(worker)


def _exit_error(code: int, name: str) -> ToolError:
    from handrail.tools.builtin.documents.isolated.main import OUT_OF_MEMORY, OUT_OF_TIME

    if code == OUT_OF_MEMORY:
        return too_large(name, f"fits in {MAX_MEMORY // 2**20} MiB of memory")
    if code == OUT_OF_TIME:
        return too_slow(name)
    return ToolError(f"The reader ended while it read {name}, which may be damaged. Ask for another copy.")


def _worker() -> Popen[bytes]:
    if worker := _idle.pop(os.getpid(), None):
        if worker.poll() is None:
            return worker
        _kill(worker)
    # In a session of its own, or Ctrl-C would end it, and the index would keep the file as damaged.
    worker = Popen([sys.executable, "-P", _MAIN], stdin=PIPE, stdout=PIPE, stderr=DEVNULL, start_new_session=True)
    disown_after_fork(worker)
    return worker


def _kill(worker: Popen[bytes]) -> None:
    with suppress(OSError), worker:
        worker.kill()


@atexit.register
def _kill_idle() -> None:
    if worker := _idle.pop(os.getpid(), None):
        _kill(worker)
