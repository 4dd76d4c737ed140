"""Brings the index in line with the files, in steps that each last."""

import hashlib
import time
from sqlite3 import Connection
from typing import Literal, NamedTuple

from handrail.base.errors import ToolError
from handrail.base.settings import Settings
from handrail.tools.builtin.retrieval import keywords
from handrail.tools.builtin.retrieval.sources import Passage, Source, passages, reachable


class Reading(NamedTuple):
    passages: list[Passage]
    problem: Literal["lasting", "passing"] | None = None
    """A passing one, such as Excel's lock on an open file, is tried again at each search."""


_STEP = 1.0
"""Seconds of reading between commits."""
_TICK = 0.02
_ORPHANS = "SELECT rowid FROM vectors WHERE digest NOT IN (SELECT digest FROM passages)"


def stamps(database: Connection) -> dict[str, str]:
    return dict(database.execute("SELECT name, stamp FROM files"))


def update(database: Connection, files: dict[str, Source], settings: Settings, deadline: float) -> None:
    """Reads one file at least. Small files come first, so that a huge one holds up no other."""
    known = stamps(database)
    known |= {name: "" for (name,) in database.execute("SELECT name FROM files WHERE problem = 'passing'")}
    changed = sorted((name for name in files if known.get(name) != files[name].stamp), key=files.__getitem__)
    gone = known.keys() - files.keys()
    with database:
        _forget(database, list(gone))
    if changed:
        time.sleep(_TICK)  # a second write within one tick of the file system's clock leaves the stamp as it is
    read: dict[str, Reading] = {}
    saved = time.monotonic()
    for name in changed:
        read[name] = _read(name, settings)
        now = time.monotonic()
        if now >= min(saved + _STEP, deadline) or name == changed[-1]:
            _save(database, read, files)
            read, saved = {}, time.monotonic()
        if now >= deadline:
            return
    if gone or changed:
        with database:  # only now, so that a moved or edited file keeps the vectors that still fit
            database.execute(f"DELETE FROM vectors WHERE rowid IN ({_ORPHANS})")


def _read(name: str, settings: Settings) -> Reading:
    try:
        return Reading(passages(place) if (place := reachable(name, settings)) else [])
    except ToolError:
        return Reading([], "lasting")
    except OSError:
        return Reading([], "passing")


def _save(database: Connection, read: dict[str, Reading], files: dict[str, Source]) -> None:
    with database:
        _forget(database, list(read))
        for name, (found, problem) in read.items():
            database.execute("INSERT INTO files VALUES (?, ?, ?)", (name, files[name].stamp, problem))
            for page, text in found:
                row = (name, page, hashlib.sha256(text.encode()).digest()[:16], text)
                added = database.execute("INSERT INTO passages VALUES (NULL, ?, ?, ?, ?)", row)
                keywords.add(database, added.lastrowid or 0, f"{text} {name}")


def _forget(database: Connection, names: list[str]) -> None:
    database.executemany("DELETE FROM files WHERE name = ?", zip(names))
    ids = [each for name in names for (each,) in database.execute("SELECT id FROM passages WHERE file = ?", [name])]
    keywords.remove(database, ids)
    database.executemany("DELETE FROM passages WHERE id = ?", zip(ids))
