"""The text of a PDF. `pdf_worker` reads it, so that no file can exhaust or crash Handrail's own process."""

import atexit
import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import Any

from handrail.base.errors import ToolError
from handrail.base.forks import disown_after_fork
from handrail.tools.builtin.documents import limits
from handrail.tools.builtin.documents.limits import MAX_CHARACTERS, too_large, too_slow

MAX_PAGES = 20_000
MAX_MEMORY = 2**30
_MAX_REUSE_BYTES = 10_000_000
"""Bytes. A worker that has read more is ended, to give its memory back."""
_WORKER = Path(__file__).with_name("pdf_worker.py")
_idle: dict[int, Popen[bytes]] = {}
"""One worker waits for the next file, since starting takes longer than most files do. A forked child has its own."""


def pdf_text(data: bytes, name: str = "The PDF") -> str:
    return "\n\n".join(filter(None, pdf_pages(data, name)))


def pdf_pages(data: bytes, name: str = "The PDF") -> list[str]:
    """The text of each page. Raises `ToolError` if the PDF is locked, damaged or too large, or has no text at all."""
    reply = _run_job(data)
    if "pages" in reply:
        return list(reply["pages"])
    raise {
        "password": ToolError(f"{name} is protected by a password. Ask for a copy without one."),
        "damaged": ToolError(f"{name} is a damaged or incomplete PDF. Ask for another copy."),
        "scan": ToolError(f"{name} has no text: it is probably a scan. Ask for a copy with text recognition (OCR)."),
        "pages": too_large(name, f"{MAX_PAGES:,} pages"),
        "characters": too_large(name, f"{MAX_CHARACTERS:,} characters"),
        "memory": too_large(name, f"fits in {MAX_MEMORY // 2**20} MiB of memory"),
        "seconds": too_slow(name),
        "crashed": ToolError(f"The PDF reader ended while it read {name}, which may be damaged. Ask for another copy."),
    }[reply["error"]]


def _run_job(data: bytes) -> Any:
    job = {"pages": MAX_PAGES, "characters": MAX_CHARACTERS, "memory": MAX_MEMORY, "seconds": limits.TIMEOUT}
    worker, kept = _worker(), False
    assert worker.stdin and worker.stdout
    try:
        with suppress(OSError):  # it has ended, and may have said why
            worker.stdin.writelines([json.dumps(job | {"size": len(data)}).encode(), b"\n", data])
            worker.stdin.flush()
        line = worker.stdout.readline()
        reply = json.loads(line) if line.endswith(b"\n") else {"error": "crashed"}
        if reply.get("error") in (None, "scan") and len(data) + len(line) < _MAX_REUSE_BYTES:
            kept = _idle.setdefault(os.getpid(), worker) is worker
        return reply
    finally:
        if not kept:
            _kill(worker)


def _worker() -> Popen[bytes]:
    if worker := _idle.pop(os.getpid(), None):
        if worker.poll() is None:
            return worker
        _kill(worker)
    # In a session of its own, or Ctrl-C would end it, and the index would keep the file as damaged.
    worker = Popen([sys.executable, "-P", _WORKER], stdin=PIPE, stdout=PIPE, stderr=DEVNULL, start_new_session=True)
    disown_after_fork(worker)
    return worker


def _kill(worker: Popen[bytes]) -> None:
    with suppress(OSError), worker:
        worker.kill()


@atexit.register
def _kill_idle() -> None:
    if worker := _idle.pop(os.getpid(), None):
        _kill(worker)
