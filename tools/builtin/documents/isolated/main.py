"""The worker process. A job is a line of JSON and the file. The reply is a line of JSON for each item, then `null`.

The native readers have no limit on memory or time, cannot be interrupted, and are not thread-safe.
"""

import json
import os
import runpy
import sys
import threading
import time
from functools import cache
from pathlib import Path
from typing import Any

import psutil

OUT_OF_MEMORY, OUT_OF_TIME = 3, 4
"""Exit codes."""


def main() -> None:
    while line := sys.stdin.buffer.readline():
        job, done = json.loads(line), threading.Event()
        (watch := threading.Thread(target=_watch, args=(job, done), daemon=True)).start()
        for item in _reader(job["reader"])(sys.stdin.buffer.read(job["size"]), **job["options"]):
            print(json.dumps(item), flush=True)  # noqa: T201
        done.set()
        watch.join()
        print("null", flush=True)  # noqa: T201


@cache
def _reader(module: str) -> Any:
    """Return the `read` function of a file in this folder."""
    return runpy.run_path(str(Path(__file__).with_name(f"{module}.py")))["read"]


def _watch(job: dict[str, Any], done: threading.Event) -> None:
    """Exit if the job passes its memory or time limit. It polls, since only Linux enforces a memory limit."""
    deadline, process = time.monotonic() + job["seconds"], psutil.Process()
    while not done.wait(0.02):
        if process.memory_info().rss > job["memory"]:
            os._exit(OUT_OF_MEMORY)
        if time.monotonic() > deadline:
            os._exit(OUT_OF_TIME)


if __name__ == "__main__":
    main()
