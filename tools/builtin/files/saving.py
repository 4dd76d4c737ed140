"""Writes files so that a failure leaves everything as it was."""

import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path


def create(path: Path, data: bytes, mode: int = 0o666) -> None:
    """Raises `FileExistsError` rather than overwrite."""
    with _ensure_folder(path.parent):
        file = open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode))  # noqa: SIM115
        with _removed_on_failure(path), file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())


def replace(path: Path, data: bytes, old: os.stat_result | None) -> None:
    """Replace a file atomically. Given `old`, the file's status, its owner and permissions are kept."""
    temporary = path.with_name(f".handrail-{secrets.token_hex(8)}.tmp")
    with _ensure_folder(path.parent):
        create(temporary, data, 0o600 if old else 0o666)
        with _removed_on_failure(temporary):
            if old:
                if hasattr(os, "chown"):
                    with suppress(OSError):  # only root may give a file away
                        os.chown(temporary, old.st_uid, old.st_gid)
                # The mode alone would give the file's whole group what an ACL gives one user.
                shutil.copystat(path, temporary)
                os.utime(temporary)
            temporary.replace(path)


def is_read_only(path: Path, status: os.stat_result) -> bool:
    """Whether the file is write-protected. Check this first: `replace` needs permission only on the folder."""
    return not (status.st_mode & stat.S_IWUSR and os.access(path, os.W_OK))


@contextmanager
def _ensure_folder(folder: Path) -> Iterator[None]:
    missing = list(takewhile(lambda each: not each.exists(), [folder, *folder.parents]))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except BaseException:
        for each in missing:
            with suppress(OSError):
                each.rmdir()
        raise


@contextmanager
def _removed_on_failure(path: Path) -> Iterator[None]:
    try:
        yield
    except BaseException:
        path.unlink(missing_ok=True)
        raise
