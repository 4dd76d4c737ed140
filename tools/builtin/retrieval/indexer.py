"""Updates the index from the files, committing as it goes so that an interrupted update keeps its progress."""

import hashlib
import time
from sqlite3 import Connection
from typing import Literal, NamedTuple

from handrail.base.errors import ToolError
from handrail.base.settings import Settings
from handrail.tools.builtin.retrieval import keyword_search
from handrail.tools.builtin.retrieval.sources import Passage, Source, passages, readable_file


class ReadResult(NamedTuple):
    passages: list[Passage]
    problem: Literal["lasting", "passing"] | None = None
    """Stored in the index. "passing" is a transient error, such as Excel's lock, and is retried at each search."""


_COMMIT_SECONDS = 1.0
"""Seconds of reading between commits."""
_CLOCK_TICK = 0.02
_ORPHANS = "SELECT rowid FROM vectors WHERE digest NOT IN (SELECT digest FROM passages)"


def stamps(database: Connection) -> dict[str, str]:
    return dict(database.execute("SELECT name, stamp FROM files"))


def update(database: Connection, files: dict[str, Source], settings: Settings, deadline: float) -> None:
    """Index changed files until the deadline, but at least one. Small files come first, so a huge one delays none."""
    known = stamps(database)
    known |= {name: "" for (name,) in database.execute("SELECT name FROM files WHERE problem = 'passing'")}
    changed = sorted((name for name in files if known.get(name) != files[name].stamp), key=files.__getitem__)
    gone = known.keys() - files.keys()
    with database:
        _remove_files(database, list(gone))
    if changed:
        time.sleep(_CLOCK_TICK)  # a second write within one tick of the file system's clock leaves the stamp as it is
    read: dict[str, ReadResult] = {}
    saved = time.monotonic()
    for name in changed:
        read[name] = _read(name, settings)
        now = time.monotonic()
        if now >= min(saved + _COMMIT_SECONDS, deadline) or name == changed[-1]:
            _save(database, read, files)
            read, saved = {}, time.monotonic()
        if now >= deadline:
            return
    if gone or changed:
        with database:  # only now, so that a moved or edited file keeps the vectors that still fit
            database.execute(f"DELETE FROM vectors WHERE rowid IN ({_ORPHANS})")


def _read(name: str, settings: Settings) -> ReadResult:
    try:
        return ReadResult(passages(place) if (place := readable_file(name, settings)) else [])
    except ToolError:
        return ReadResult([], "lasting")
    except OSError:
        return ReadResult([], "passing")


def _save(database: Connection, read: dict[str, ReadResult], files: dict[str, Source]) -> None:
    with database:
        _remove_files(database, list(read))
        for name, (found, problem) in read.items():
            database.execute("INSERT INTO files VALUES (?, ?, ?)", (name, files[name].stamp, problem))
            for page, text in found:
                row = (name, page, hashlib.sha256(text.encode()).digest()[:16], text)
                added = database.execute("INSERT INTO passages VALUES (NULL, ?, ?, ?, ?)", row)
                keyword_search.add(database, added.lastrowid or 0, f"{text} {name}")


def _remove_files(database: Connection, names: list[str]) -> None:
    database.executemany("DELETE FROM files WHERE name = ?", zip(names))
    ids = [each for name in names for (each,) in database.execute("SELECT id FROM passages WHERE file = ?", [name])]
    keyword_search.remove(database, ids)
    database.executemany("DELETE FROM passages WHERE id = ?", zip(ids))
