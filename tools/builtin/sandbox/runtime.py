"""What the sandbox's Python is given of this machine: its libraries, and an environment without secrets."""

import mimetypes
import os
import subprocess
import sys
import sysconfig
from contextlib import suppress
from datetime import datetime
from functools import cache
from importlib.machinery import PathFinder
from importlib.resources import files
from pathlib import Path

from handrail.base.settings import Settings
from handrail.tools.builtin.clock.zones import default_zone

_SYSTEM_PATHS = """
    /lib /lib64 /usr/lib /usr/lib64 /usr/local/lib /etc/ld.so.cache /nix/store
    /System/Library /opt/homebrew/Cellar /usr/local/Cellar
    /usr/share/zoneinfo /etc/localtime /usr/share/locale /dev/urandom /sys/devices/system/cpu
"""
_LARGE_PACKAGES = ("numpy", "openpyxl", "pandas")


def import_path() -> list[str]:
    """The standard library and installed packages. The rest of `sys.path` is the user's projects, and stays out."""
    stdlib = sysconfig.get_path("stdlib")
    extensions = [path for path in sys.path if Path(path).name == "lib-dynload"]
    packages = [path for path in sys.path if Path(path).name in ("site-packages", "dist-packages")]
    return [os.path.realpath(path) for path in (stdlib, *extensions, *packages)]


def readable_paths() -> list[str]:
    paths = [*import_path(), f"{sys.base_prefix}/lib", *_SYSTEM_PATHS.split(), *map(str, mimetypes.knownfiles)]
    paths += (sysconfig.get_config_var("TZPATH") or "").split(os.pathsep)  # conda has its own time zones
    return [path for path in paths if os.path.exists(path)]  # noqa: PTH110


def is_installed(module: str) -> bool:
    return module in sys.stdlib_module_names or PathFinder.find_spec(module, import_path()) is not None


def environment(settings: Settings, scratch: Path) -> dict[str, str]:
    return {
        "HOME": str(scratch),
        "TMPDIR": str(scratch),
        "USER": "sandbox",
        "LANG": "C.UTF-8",
        "TZ": _timezone(settings),
        "TZDIR": str(files("tzdata") / "zoneinfo"),
        # Each thread reserves memory, which on a machine with many cores would use up the limit.
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
        "MALLOC_ARENA_MAX": "2",
    } | {name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"}


@cache
def cache_bytecode(module: str) -> None:
    """Import a large package once outside the sandbox, if it has no bytecode files.

    uv installs packages without them and the sandbox cannot write them, so each run would compile pandas anew.
    """
    spec = PathFinder.find_spec(module, import_path()) if module in _LARGE_PACKAGES else None
    if spec and spec.cached and not Path(spec.cached).exists():
        with suppress(subprocess.TimeoutExpired):
            command = [sys.executable, "-I", "-c", f"import {module}"]
            subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=30)


def _timezone(settings: Settings) -> str:
    zone = default_zone(settings).info
    if name := getattr(zone, "key", None):
        return str(name)
    offset = datetime.now(zone).strftime("%z")
    return f"<{offset}>{'-' if offset[0] == '+' else '+'}{offset[1:3]}:{offset[3:5]}"  # POSIX counts westward
