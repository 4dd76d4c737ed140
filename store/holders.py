"""Tells whether the process that holds a lease is still there."""

import os
import socket
import sys
import uuid
from contextlib import suppress
from pathlib import Path


def host() -> str:
    """Identify the pid namespace. The host name is not enough: containers and cloned machines may share it."""
    name = socket.gethostname()
    if sys.platform == "linux":
        with suppress(OSError):
            if Path("/proc/self").readlink().name == str(os.getpid()):
                boot = Path("/proc/sys/kernel/random/boot_id").read_text("ascii").strip()
                return f"{name} {boot} {Path('/proc/self/ns/pid').readlink()}"
        return f"{name} {_RANDOM_ID} {os.getpid()}"  # /proc is missing, or shows another namespace's processes
    return f"{name} {uuid.getnode():x}"  # a network card's address, or failing that a number of our own


def born(pid: int) -> float | None:
    """Return the process's start time, or None if it is gone. That tells it from a later one with the same pid."""
    import psutil

    try:
        # Linux counts from the boot, whose time moves whenever the clock is set.
        origin = psutil.boot_time() if psutil.LINUX else 0
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else process.create_time() - origin
    except psutil.AccessDenied:
        return 0
    except psutil.NoSuchProcess, OSError:
        return None


def is_running(pid: int, since: float, *, heard: bool) -> bool:
    """Whether the process lives, even if suspended. Outside Linux start times drift, so a heartbeat counts too."""
    if (found := born(pid)) is None:
        return False
    if sys.platform == "linux":
        return not found or abs(found - since) < 0.005
    return heard or abs(found - since) < 2


_RANDOM_ID = os.urandom(8).hex()
