"""The memory, disk space and cores that a model may use, within any container's limits."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from handrail.base.errors import ModelUnavailable

# The limit, the use, and the line of `memory.stat` for what the kernel can take back: cgroups v2, then v1.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")),
}


def gigabytes(size: float) -> str:
    return f"{size / 1e9:.1f} GB"


def memory_needed(weights: int) -> float:
    """`weights` is the size of the model's 16-bit files."""
    # The engine keeps the 8-bit weights twice, once rearranged for the CPU, beside the prompts it caches.
    return 1.4 * weights


def check_memory(model: str, weights: int, reclaimable: int) -> None:
    needed, free = memory_needed(weights), free_memory() + reclaimable
    if free < needed:
        raise ModelUnavailable(
            f"{model} needs about {gigabytes(needed)} of memory, and {gigabytes(free)} are free. "
            "Close other programs, raise the container's limit, or name another model."
        )


def free_disk(folder: Path) -> int:
    return shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free


def free_memory(root: Path = Path("/")) -> int:
    """Bytes that a new process may take. In a container that is less than the system reports."""
    return min([psutil.virtual_memory().available, *_free_in_cgroups(root)])


def cores(root: Path = Path("/")) -> int:
    """How many this process may keep busy. In a container that is fewer than the system reports."""
    counts = [psutil.cpu_count(logical=False) or os.cpu_count() or 1]
    if sys.platform != "darwin":
        counts.append(len(psutil.Process().cpu_affinity()))
    for controller, folder in _cgroups(root):
        with suppress(OSError, ValueError):  # not mounted, or the limit is "max"
            files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controller else ("cpu.max",)
            quota, period = map(int, " ".join((folder / name).read_text() for name in files).split())
            counts += [max(1, quota // period)] if quota > 0 else []
    return min(counts)


def _cgroups(root: Path) -> Iterator[tuple[str, Path]]:
    """This process's groups and those above them, each with its controller."""
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for membership in memberships:
        _, controller, path = membership.split(":", 2)
        own = Path(path.lstrip("/"))
        yield from ((controller, root / "sys/fs/cgroup" / controller / group) for group in (own, *own.parents))


def _free_in_cgroups(root: Path) -> Iterator[int]:
    for controller, folder in _cgroups(root):
        with suppress(KeyError, OSError, ValueError):  # another controller, not mounted, or the limit is "max"
            limit, used, reclaimable = _CGROUP_FILES[controller]
            left = int((folder / limit).read_text()) - int((folder / used).read_text())
            stats = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
            yield left + sum(int(stats.get(name, 0)) for name in reclaimable)
