"""Runs a search: update the index while time allows, rank by keywords and by vectors, and add the scores."""

import sqlite3
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import Timeout

from handrail.base.background import in_thread, wait_for
from handrail.base.errors import ToolError
from handrail.base.settings import Settings
from handrail.tools.builtin.documents import limits
from handrail.tools.builtin.files.workspace import locate
from handrail.tools.builtin.retrieval import embedders, indexer, keyword_search
from handrail.tools.builtin.retrieval.database import connected, discard, index_path, lock
from handrail.tools.builtin.retrieval.sources import Source, readable_file, sources

if TYPE_CHECKING:
    from handrail.base.vectors import Vector
    from handrail.tools.builtin.retrieval.vector_search import VectorIndex

MAX_HITS = 5
INDEXING_SECONDS = 30.0
"""The time that one search spends on indexing. The next search continues."""
_GRACE_SECONDS = limits.TIMEOUT + 45
"""Extra time to finish the current file. If it were abandoned, every command would start it again."""
_MIN_RELATIVE_SCORE = 0.3
"""Hits below this fraction of the best score are dropped."""
_TOP_HITS_PER_FILE = 3
"""A file's hits beyond this number come after those of other files."""
_MAX_NAMES_SHOWN = 3
_MORE_HITS = "[More passages match. Add words to narrow the search, or use read_file with a path and page above.]"


def search(query: str, settings: Settings) -> str:
    embedders.check(settings.embeddings)
    root = locate(".", settings).path
    path, files = index_path(root), sources(root)
    try:
        try:
            return _Search(query, settings, path, files).run()
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise
        discard(path)  # it can be rebuilt from the files
        return _Search(query, settings, path, files).run()
    except (sqlite3.Error, OSError) as error:
        raise ToolError(f"The index in {path.parent} cannot be used: {error}. Use list_files and read_file.") from None


class _Search:
    def __init__(self, query: str, settings: Settings, path: Path, files: dict[str, Source]) -> None:
        self._query, self._settings, self._path, self._files = query, settings, path, files
        self._embedding_error = ""
        self._vector_query: tuple[VectorIndex, Vector] | None = None

    def run(self) -> str:
        files, unembedded = self._files, 0
        with connected(self._path) as database:
            # On a thread, so that a disk or an embedding model that hangs still leaves an answer.
            work = in_thread(self._prepare, time.monotonic() + INDEXING_SECONDS)
            if wait_for(work, INDEXING_SECONDS + _GRACE_SECONDS):
                work.result()
            database.execute("BEGIN")  # read one snapshot, whatever others write
            current = {
                name for name, stamp in indexer.stamps(database).items() if name in files and files[name].stamp == stamp
            }
            problems = database.execute("SELECT name FROM files WHERE problem NOT NULL ORDER BY name")
            unreadable = [name for (name,) in problems if name in current]
            failure = self._embedding_error
            scores = Counter[int]()
            scores.update(keyword_search.rank(database, self._query))
            if self._vector_query:
                index, vector = self._vector_query
                unembedded = len(index.missing(database))
                scores.update(index.rank(database, vector))
            elif self._settings.embeddings is not None:
                failure = failure or "no answer in time"
            hits = list(islice(self._best(database, scores, current), MAX_HITS + 1))
        lines = ["\n\n".join(hits[:MAX_HITS]) or "Nothing was found in the files. Try other words or another language."]
        if len(hits) > MAX_HITS:
            lines.append(_MORE_HITS)
        if len(current) < len(files):
            lines.append(f"[Only {len(current)} of {len(files)} files are indexed so far. Search again to go on.]")
        if failure:
            lines.append(f"[The embedding model failed, so only the same words may be found: {failure}]")
        elif unembedded:
            lines.append(f"[{unembedded} passages are found only by their words so far. Search again to go on.]")
        if unreadable:
            shown, rest = ", ".join(unreadable[:_MAX_NAMES_SHOWN]), len(unreadable) - _MAX_NAMES_SHOWN
            shown += f" and {rest} more" if rest > 0 else ""
            lines.append(f"[Not searched, being scanned, locked, in another format, damaged or too large: {shown}.]")
        return "\n".join(lines)

    def _prepare(self, deadline: float) -> None:
        with connected(self._path) as database:
            if self._settings.embeddings is None:
                return self._update(database, deadline, None)
            from handrail.tools.builtin.retrieval.vector_search import EmbeddingFailed, VectorIndex

            try:
                index = VectorIndex(database, self._settings.embeddings)
                self._vector_query = index, index.embed([self._query], as_query=True)[0]
                self._update(database, deadline, index)
            except EmbeddingFailed as error:
                self._embedding_error = str(error)
                self._update(database, deadline, None)

    def _update(self, database: sqlite3.Connection, deadline: float, index: "VectorIndex | None") -> None:
        """Update the index under its lock. If the lock is not free by the deadline, the index is searched as it is."""
        with suppress(Timeout), lock(self._path, "updating").acquire(max(deadline - time.monotonic(), 0)):
            indexer.update(database, self._files, self._settings, deadline)
            if index:
                index.update(database, deadline)

    def _best(self, database: sqlite3.Connection, scores: Counter[int], current: set[str]) -> Iterator[str]:
        """Yield hits, best first. Rechecks access, since the index may be stale or built under other settings."""
        taken, later, threshold = Counter[str](), [], 0.0
        for row, score in scores.most_common():
            if score < threshold:
                break
            file, page, text = database.execute("SELECT file, page, text FROM passages WHERE id = ?", [row]).fetchone()
            hit = f"[{file}, page {page}]\n{text}"
            if file in taken or (file in current and self._may_show(file)):
                threshold = threshold or score * _MIN_RELATIVE_SCORE
                taken[file] += 1
                if taken[file] > _TOP_HITS_PER_FILE:
                    later.append(hit)
                else:
                    yield hit
        yield from later

    def _may_show(self, name: str) -> bool:
        with suppress(OSError):
            return readable_file(name, self._settings) is not None
        return False
