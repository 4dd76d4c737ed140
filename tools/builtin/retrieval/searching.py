"""One search: bring the index up to date for as long as time allows, rank, and fuse the rankings."""

import sqlite3
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from filelock import Timeout

from handrail.base.background import in_thread, wait_for
from handrail.base.errors import ToolError
from handrail.base.settings import Settings
from handrail.tools.builtin.documents import limits
from handrail.tools.builtin.files.workspace import locate
from handrail.tools.builtin.retrieval import embedders, keywords, updating
from handrail.tools.builtin.retrieval.database import connected, discard, index_path, lock
from handrail.tools.builtin.retrieval.sources import Source, reachable, sources

if TYPE_CHECKING:
    from handrail.tools.builtin.retrieval.meanings import Meanings, Vectors

MOST_HITS = 5
INDEXING_SECONDS = 30.0
"""For each search. What is left waits for the next one."""
_GRACE = limits.SECONDS + 45
"""Seconds more, to read and save the file that was begun. Given up, it would be begun anew by each command."""
_WEAKEST = 0.3
"""Of the best score."""
_LEAD_OF_ONE_FILE = 3
"""Its further hits come after those of other files."""


class Hit(NamedTuple):
    file: str
    page: int
    text: str


@dataclass
class Findings:
    files: int
    hits: list[Hit] = field(default_factory=list)
    more: bool = False
    unindexed: int = 0
    """Files that wait to be read."""
    unembedded: int = 0
    """Passages that only their words can find as yet."""
    unreadable: list[str] = field(default_factory=list)
    failure: str | None = None
    """Of the embedding model."""


def search(query: str, settings: Settings) -> Findings:
    embedders.check(settings.embeddings)
    root = locate(".", settings).path
    path, files = index_path(root), sources(root)
    try:
        try:
            return _Search(query, settings, path, files).run()
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise
        discard(path)  # it holds nothing that the files do not
        return _Search(query, settings, path, files).run()
    except (sqlite3.Error, OSError) as error:
        raise ToolError(f"The index in {path.parent} cannot be used: {error}. Use list_files and read_file.") from None


class _Search:
    def __init__(self, query: str, settings: Settings, path: Path, files: dict[str, Source]) -> None:
        self._query, self._settings, self._path, self._files = query, settings, path, files
        self._findings = Findings(len(files))
        self._meaning: tuple[Meanings, Vectors] | None = None

    def run(self) -> Findings:
        findings, files = self._findings, self._files
        with connected(self._path) as database:
            # On a thread, so that a disk or an embedding model that hangs still leaves an answer.
            work = in_thread(self._prepare, time.monotonic() + INDEXING_SECONDS)
            if wait_for(work, INDEXING_SECONDS + _GRACE):
                work.result()
            database.execute("BEGIN")  # all that follows sees one state, whatever others write
            current = {
                name
                for name, stamp in updating.stamps(database).items()
                if name in files and files[name].stamp == stamp
            }
            findings.unindexed = len(files) - len(current)
            unreadable = database.execute("SELECT name FROM files WHERE problem NOT NULL ORDER BY name")
            findings.unreadable = [name for (name,) in unreadable if name in current]
            scores = Counter[int]()
            scores.update(keywords.ranking(database, self._query))
            if self._meaning:
                meanings, vector = self._meaning
                findings.unembedded = len(meanings.missing(database))
                scores.update(meanings.ranking(database, vector))
            elif self._settings.embeddings is not None:
                findings.failure = findings.failure or "no answer in time"
            for hit in self._best(database, scores, current):
                if len(findings.hits) == MOST_HITS:
                    findings.more = True
                    break
                findings.hits.append(hit)
        return findings

    def _prepare(self, deadline: float) -> None:
        with connected(self._path) as database:
            if self._settings.embeddings is None:
                return self._update(database, deadline, None)
            from handrail.tools.builtin.retrieval.meanings import EmbeddingFailed, Meanings

            try:
                meanings = Meanings(database, self._settings.embeddings)
                self._meaning = meanings, meanings.of_query(self._query)
                self._update(database, deadline, meanings)
            except EmbeddingFailed as error:
                self._findings.failure = str(error)
                self._update(database, deadline, None)

    def _update(self, database: sqlite3.Connection, deadline: float, meanings: "Meanings | None") -> None:
        """One at a time. Whoever waits finds the work done, or searches what there is."""
        with suppress(Timeout), lock(self._path, "updating").acquire(max(deadline - time.monotonic(), 0)):
            updating.update(database, self._files, self._settings, deadline)
            if meanings:
                meanings.update(database, deadline)

    def _best(self, database: sqlite3.Connection, scores: Counter[int], current: set[str]) -> Iterator[Hit]:
        """Each file is checked anew: the index may be behind, or be made under other settings."""
        taken, later, least = Counter[str](), [], 0.0
        for passage, score in scores.most_common():
            if score < least:
                break
            hit = Hit(*database.execute("SELECT file, page, text FROM passages WHERE id = ?", [passage]).fetchone())
            if hit.file in taken or (hit.file in current and self._may_show(hit.file)):
                least = least or score * _WEAKEST
                taken[hit.file] += 1
                if taken[hit.file] > _LEAD_OF_ONE_FILE:
                    later.append(hit)
                else:
                    yield hit
        yield from later

    def _may_show(self, name: str) -> bool:
        with suppress(OSError):
            return reachable(name, self._settings) is not None
        return False
