"""The index's SQLite file: one for each workspace, in the user's data folder."""

import hashlib
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock

from handrail.base.own_files import APPLICATION_ID, register_store
from handrail.base.settings import data_folder

FORMAT = 1
"""Increment this when the tables, the passages or their terms change, so that indexes are rebuilt."""
_LOCK_TIMEOUT = 30
_TABLES = """
CREATE TABLE files (name TEXT PRIMARY KEY, stamp TEXT NOT NULL, problem TEXT) WITHOUT ROWID;
CREATE TABLE passages (id INTEGER PRIMARY KEY, file TEXT NOT NULL, page INTEGER NOT NULL, digest BLOB, text TEXT);
CREATE INDEX passages_by_file ON passages (file);
CREATE INDEX passages_by_digest ON passages (digest);
CREATE VIRTUAL TABLE terms USING fts5(english, german, tokenize = 'unicode61 remove_diacritics 2');
CREATE TABLE long_stems (stem TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE models (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, probe BLOB NOT NULL, used REAL NOT NULL);
CREATE TABLE vectors (
    model INTEGER NOT NULL REFERENCES models ON DELETE CASCADE, digest BLOB, vector BLOB, PRIMARY KEY (model, digest)
);
"""


def index_path(root: Path) -> Path:
    return data_folder() / "indexes" / f"{hashlib.sha256(os.fsencode(root)).hexdigest()[:24]}-{FORMAT}.db"


def lock(path: Path, purpose: str) -> FileLock:
    """Return a lock between threads and processes. The system releases it when its holder dies."""
    return FileLock(path.with_name(f".{path.name}.{purpose}"), mode=0o600)


@contextmanager
def connected(path: Path) -> Iterator[sqlite3.Connection]:
    if not path.exists():
        _create(path)
    register_store(path)
    with closing(sqlite3.connect(path, timeout=_LOCK_TIMEOUT, isolation_level="IMMEDIATE")) as database:
        for setting in ("synchronous = NORMAL", "foreign_keys = ON", "secure_delete = ON", "cache_size = -64000"):
            database.execute(f"PRAGMA {setting}")
        yield database


def discard(path: Path) -> None:
    for side in ("-wal", "-shm", ""):
        Path(f"{path}{side}").unlink(missing_ok=True)


def _create(path: Path) -> None:
    """Create the index under a temporary name and rename it, so that no reader sees it half made."""
    for folder in (path.parent.parent, path.parent):
        folder.mkdir(0o700, parents=True, exist_ok=True)
    with lock(path, "creating").acquire(_LOCK_TIMEOUT):
        if path.exists():
            return
        for leftover in (draft := path.with_name(f".{path.name}"), path):
            discard(leftover)
        draft.touch(0o600)
        with closing(sqlite3.connect(draft)) as database:
            # Marked as a store, so that no tool reaches it where the workspace includes the data folder.
            mark = f"PRAGMA application_id = {int.from_bytes(APPLICATION_ID)}"
            database.executescript(
                f"PRAGMA page_size = 16384; BEGIN; {mark}; {_TABLES} COMMIT; PRAGMA journal_mode = WAL"
            )
        draft.replace(path)
