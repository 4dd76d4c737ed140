"""Confines this process on macOS, with a Seatbelt profile that denies whatever it does not name."""

import ctypes
import os
from collections.abc import Iterable

from .job import Job

_LIBRARY = "/usr/lib/libSystem.B.dylib"
_BASE = """
(version 1)
(deny default)
(deny process-info*)
(allow process-info* signal (target self))
(allow file-read-metadata)
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os")
    (sysctl-name "kern.hostname" "kern.version" "kern.usrstack64" "kern.maxfilesperproc"))
"""


def missing_support() -> str | None:
    return None if hasattr(ctypes.CDLL(_LIBRARY), "sandbox_init") else "This version of macOS has no sandbox_init."


def restrict(job: Job) -> None:
    error = ctypes.c_char_p()
    if ctypes.CDLL(_LIBRARY).sandbox_init(os.fsencode(profile(job)), ctypes.c_uint64(0), ctypes.byref(error)):
        raise OSError(f"Seatbelt refused the profile: {os.fsdecode(error.value or b'')}")


def profile(job: Job) -> str:
    """A later rule wins. A profile's size is limited, so it names the excluded paths and not each readable file."""
    rules = [_BASE]
    if job.workspace:
        rules.append(f"(allow file-read* (require-all {_subpaths([job.workspace])} (vnode-type REGULAR-FILE)))")
    if job.excluded:
        rules.append(f"(deny file-read* {_subpaths(job.excluded)})")
    rules.append(f"(allow file-read* file-map-executable {_subpaths(map(os.path.realpath, job.runtime))})")
    rules.append(f"(allow file-read* {_subpaths([job.view])})")
    rules.append(f"(allow file-read* file-write* {_subpaths([job.scratch, os.devnull])})")
    return "\n".join(rules)


def _subpaths(paths: Iterable[str]) -> str:
    escaped = (path.replace("\\", "\\\\").replace('"', '\\"') for path in paths)
    return " ".join(f'(subpath "{path}")' for path in escaped)
