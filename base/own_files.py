"""Recognises the files of Handrail's stores, so that no tool touches one."""

import re
from pathlib import Path

APPLICATION_ID = b"Hrl1"
"""SQLite keeps these four bytes at offset 68 of a store's file."""

_SIDE_FILE = re.compile(r"-(wal|shm|journal)$", re.IGNORECASE)
_registered: set[Path] = set()
_stores: dict[str, set[Path]] = {}
"""Those that have been resolved, by that path in one letter case."""


def register_store(path: Path) -> None:
    """Touches no file, since a server may be on its event loop."""
    _registered.add(path)


def is_store(path: Path) -> bool:
    """Whether a resolved path is a store, of this process or another, or one of SQLite's files beside it."""
    for registered in _registered.copy():
        _stores.setdefault(str(real := registered.resolve()).casefold(), set()).add(real)
        _registered.discard(registered)
    main = path.with_name(_SIDE_FILE.sub("", path.name) or path.name) if path.name else path
    # Our own stores are matched without opening them: closing a file drops SQLite's locks on it.
    if main in (alike := _stores.get(str(main).casefold(), set()).copy()):
        return True
    if not main.is_file():
        return False
    if main.stat().st_nlink > 1:  # a hard link can have any name
        alike = set().union(*_stores.copy().values())
    if any(store.exists() and main.samefile(store) for store in alike):
        return True
    with main.open("rb") as file:
        header = file.read(72)
    return header.startswith(b"SQLite format 3\0") and header[68:] == APPLICATION_ID
