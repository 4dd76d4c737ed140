"""Makes the links to files in the working folder look like the files that they stand for.

Without this, code that skips links, as in summing a folder's size, would skip every file. No limit depends on it.
"""

import os
import stat
from contextlib import suppress
from typing import Any, Self

_stat, _scandir = os.stat, os.scandir


def follow_file_links() -> None:
    vars(os).update(stat=_following_stat, lstat=_following_lstat, scandir=_Entries)


def _following_stat(path: Any, *, dir_fd: int | None = None, follow_symlinks: bool = True) -> os.stat_result:
    return _stat(path, dir_fd=dir_fd) if follow_symlinks else _following_lstat(path, dir_fd=dir_fd)


def _following_lstat(path: Any, *, dir_fd: int | None = None) -> os.stat_result:
    """A link to a folder stays a link, or `os.walk` would visit that folder twice."""
    with suppress(OSError):
        if stat.S_ISREG((target := _stat(path, dir_fd=dir_fd)).st_mode):
            return target
    return _stat(path, dir_fd=dir_fd, follow_symlinks=False)


class _Entry:
    """An `os.DirEntry` that describes a link's target."""

    def __init__(self, entry: os.DirEntry[Any]) -> None:
        self._entry = entry

    def __getattr__(self, name: str) -> Any:
        return getattr(self._entry, name)

    def __fspath__(self) -> Any:
        return self._entry.path

    def __repr__(self) -> str:
        return repr(self._entry)

    def is_symlink(self) -> bool:
        return False

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return self._entry.is_file()

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return self._entry.stat()


class _Entries:
    """What `os.scandir` returns: an iterator that is also a context manager."""

    def __init__(self, path: Any = None) -> None:
        self._entries = _scandir(path)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> os.DirEntry[Any] | _Entry:
        entry = next(self._entries)
        return _Entry(entry) if entry.is_symlink() and entry.is_file() else entry

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries.close()
