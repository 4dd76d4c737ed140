"""Recognises the files of Handrail's stores, so that no tool touches one."""

import re
from pathlib import Path

APPLICATION_ID = b"Hrl1"
"""SQLite keeps these four bytes at offset 68 of a store's file."""

_SIDE_FILE = re.compile(r"-(wal|shm|journal)$", re.IGNORECASE)
_stores: set[Path] = set()


def register_store(path: Path) -> None:
    _stores.add(path)


def is_store(path: Path) -> bool:
    """Whether a resolved path is a store, of this process or another, or one of SQLite's files beside it."""
    main = path.with_name(_SIDE_FILE.sub("", path.name) or path.name) if path.name else path
    # Our own stores are matched without opening them: closing a file drops SQLite's locks on it.
    if any(main == store.resolve() for store in tuple(_stores)):
        return True
    if not main.is_file():
        return False
    if any(store.exists() and main.samefile(store) for store in tuple(_stores)):
        return True
    with main.open("rb") as file:
        header = file.read(72)
    return header.startswith(b"SQLite format 3\0") and header[68:] == APPLICATION_ID
