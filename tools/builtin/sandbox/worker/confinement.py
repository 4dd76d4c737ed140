"""Applies this platform's sandbox and resource limits to the process, and checks that they hold."""

import math
import os
import sys
from collections.abc import Callable

from .job import Job

_MAX_OPEN_FILES = 1024


def why_unavailable() -> str | None:
    """Return why this machine cannot confine a process, or None if it can."""
    if sys.platform == "linux":
        from .linux import missing_support
    elif sys.platform == "darwin":
        from .macos import missing_support
    else:
        return "The Python sandbox needs Linux or macOS. On Windows, run Handrail in WSL 2."
    return missing_support()


def confine(job: Job) -> None:
    """Confine this process for good, or raise."""
    _set_limits(job)
    if sys.platform == "darwin":
        from .macos import restrict
    else:
        from .linux import restrict
    restrict(job)
    _expect_refusal("read a file outside the workspace", lambda: os.open(job.canary, os.O_RDONLY))
    _expect_refusal("change a file outside the workspace", lambda: os.utime(job.canary))
    _expect_refusal("start a process", lambda: os.fork() or os._exit(0))
    _expect_refusal("use the network", _bind_to_loopback)


def _set_limits(job: Job) -> None:
    import resource

    limits = {
        resource.RLIMIT_CORE: 0,
        resource.RLIMIT_FSIZE: job.scratch_bytes,
        resource.RLIMIT_NOFILE: _MAX_OPEN_FILES,
        # Handrail enforces the time limit. This one ends a busy loop if Handrail itself is stopped.
        resource.RLIMIT_CPU: math.ceil(job.seconds + 5) * (os.cpu_count() or 1),
    }
    if sys.platform == "linux":  # macOS does not enforce these, which leaves Handrail's check of resident memory
        limits |= {resource.RLIMIT_DATA: job.memory_bytes, resource.RLIMIT_AS: 4 * job.memory_bytes}
    for kind, wanted in limits.items():
        hard = resource.getrlimit(kind)[1]
        limit = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(kind, (limit, limit))


def _bind_to_loopback() -> None:
    import socket

    with socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))


def _expect_refusal(action: str, attempt: Callable[[], object]) -> None:
    try:
        attempt()
    except PermissionError:
        return
    raise OSError(f"the process could still {action}")
