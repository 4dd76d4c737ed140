"""Builds the sandbox's working folder: the workspace's folders, with a link to each file that may be read.

The kernel decides what can be opened. This folder is what keeps the other files out of listings.
"""

import os
import tempfile
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from handrail.base.errors import ToolError
from handrail.base.settings import Settings, default_config
from handrail.tools.builtin.files.workspace import is_guarded_entry, locate

MAX_ENTRIES = 50_000
RUN_FOLDER_PREFIX = "handrail-python-"
"""Starts the name of each run's temporary folder."""
_SQLITE_PAGE_BYTES = 512


@dataclass
class WorkspaceView:
    folder: Path
    workspace: Path | None = None
    """The real path, or None if there is no workspace."""
    files: dict[str, str] = field(default_factory=dict)
    """Maps the relative name of each readable file to its real path."""
    excluded: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """The relative names of the folders that did not fit in `MAX_ENTRIES`."""


def build_view(folder: Path, settings: Settings) -> WorkspaceView:
    """Fill `folder`, level by level, so that in a huge workspace it is the deepest folders that are left out."""
    folder.mkdir()
    view = WorkspaceView(folder, _reachable(".", settings))
    configs = [path for path in (default_config(), settings.config) if path and path.exists()]
    config_inodes = {path.stat().st_ino for path in configs}
    temporary = os.path.realpath(tempfile.gettempdir())  # which may be in the workspace
    queue, room = deque([("", str(view.workspace))] if view.workspace else []), MAX_ENTRIES
    while queue:
        prefix, source = queue.popleft()
        try:
            entries = _list(source, room + 1)
        except OSError:
            view.excluded.append(source)
            continue
        if len(entries) > room:
            view.skipped.append(prefix or "./")
            view.excluded.append(source)
            continue
        room -= len(entries)
        (folder / prefix).mkdir(exist_ok=True)
        for entry in entries:
            name = prefix + entry.name
            is_run_folder = entry.name.startswith(RUN_FOLDER_PREFIX) and source == temporary
            target = None if is_run_folder else _target(entry, name, settings, config_inodes)
            if target and entry.is_file():
                view.files[name] = target
                os.symlink(target, f"{folder}/{name}")  # noqa: PTH211
            elif target and entry.is_dir() and entry.is_symlink():
                assert view.workspace
                (folder / name).symlink_to(folder / Path(target).relative_to(view.workspace))
            elif target and entry.is_dir():
                queue.append((f"{name}/", target))
            else:
                view.excluded.append(entry.path)
    return view


def _list(folder: str, most: int) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return [entry for _, entry in zip(range(most), entries, strict=False)]


def _target(entry: os.DirEntry[str], name: str, settings: Settings, config_inodes: set[int]) -> str | None:
    """Return the entry's real path if the file tools would read it without asking.

    `locate` decides that, but is too slow for every file of a large workspace. A regular file in an allowed folder
    needs it only if it could be Handrail's settings, an SQLite database, or one of the files beside a database.
    """
    try:
        status = entry.stat(follow_symlinks=False)
    except OSError:
        return None
    if is_guarded_entry(entry.name, status):
        return None
    may_be_store = status.st_size % _SQLITE_PAGE_BYTES == 0 or name.lower().endswith(("-wal", "-shm", "-journal"))
    may_be_own = may_be_store or status.st_ino in config_inodes or entry.name == Path(settings.store).name
    if entry.is_file(follow_symlinks=False) and not may_be_own:
        return entry.path
    path = _reachable(f"./{name}", settings)
    return str(path) if path else None


def _reachable(name: str, settings: Settings) -> Path | None:
    with suppress(ToolError, OSError):
        place = locate(name, settings)
        return None if place.guarded else place.path
    return None
