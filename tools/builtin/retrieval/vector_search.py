"""Ranks passages by cosine similarity. Vectors are stored by their text's hash, so no text is embedded twice."""

import heapq
import math
import time
from sqlite3 import Connection
from statistics import median_low
from typing import Any

from handrail.base.secrets import describe
from handrail.base.text import clip
from handrail.base.vectors import Vector, cosine, from_bytes, normalize, to_bytes
from handrail.tools.builtin.retrieval import embedders

MAX_MODELS = 2
_BATCH = 16
_CANDIDATES = 200
_PROBE = "Which model is this? Welches Modell ist das?"
_SAME_MODEL = 0.05
"""The largest distance between probe vectors of the same model, whose output varies a little from run to run."""
_MISSING = """SELECT digest, min(id) FROM passages
              WHERE NOT EXISTS (SELECT 1 FROM vectors WHERE model = ? AND digest = passages.digest) GROUP BY digest"""


class EmbeddingFailed(Exception):
    pass


class VectorIndex:
    """The stored vectors of one embedding model."""

    def __init__(self, database: Connection, setting: Any) -> None:
        self._setting = setting
        self._model: Any = None
        self._size: int | None = None
        self._probe = self.embed([_PROBE], as_query=True)[0]
        self._id = self._identify_model(database)

    def missing(self, database: Connection) -> list[tuple[bytes, int]]:
        return database.execute(_MISSING, [self._id]).fetchall()

    def update(self, database: Connection, deadline: float) -> None:
        """Embed the passages that have no vector, until the deadline but at least one batch."""
        missing = self.missing(database)
        for start in range(0, len(missing), _BATCH):
            digests, ids = zip(*missing[start : start + _BATCH], strict=True)
            texts = [database.execute("SELECT text FROM passages WHERE id = ?", [each]).fetchone()[0] for each in ids]
            vectors = self.embed(texts, as_query=False)
            rows = [(self._id, digest, to_bytes(vector)) for digest, vector in zip(digests, vectors, strict=True)]
            with database:
                database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?, ?)", rows)
            if time.monotonic() >= deadline:
                return

    def rank(self, database: Connection, query: Vector) -> dict[int, float]:
        """Score passages from 0 (the median) to 1 (the best), since raw cosines differ from model to model."""
        stored = database.execute(
            "SELECT id, vector FROM vectors CROSS JOIN passages USING (digest) WHERE +model = ?", [self._id]
        )
        similarity: dict[int, float] = {passage: cosine(from_bytes(vector), query) for passage, vector in stored}
        if not similarity:
            return {}
        top, median = max(similarity.values()), median_low(similarity.values())
        median = median if median < top else 0
        best = heapq.nlargest(_CANDIDATES, similarity.items(), key=lambda pair: pair[1])
        return {passage: (score - median) / (top - median) for passage, score in best if score > median}

    def _identify_model(self, database: Connection) -> int:
        """Return the row id of the model, known by its vector for a fixed text: a name can get new weights."""
        name, own = embedders.name_of(self._setting), to_bytes(self._probe)
        with database:
            database.execute("BEGIN IMMEDIATE")
            known = database.execute(
                "SELECT id, probe FROM models WHERE name = ? AND length(probe) = ?", (name, len(own))
            )
            same = [key for key, probe in known if math.dist(from_bytes(probe), self._probe) < _SAME_MODEL]
            saved = database.execute(
                "INSERT INTO models VALUES (?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET used = excluded.used",
                (same[0] if same else None, name, own, time.time()),
            )
            database.execute(
                "DELETE FROM models WHERE id NOT IN (SELECT id FROM models ORDER BY used DESC LIMIT ?)", [MAX_MODELS]
            )
        return int(same[0] if same else saved.lastrowid or 0)

    def embed(self, texts: list[str], *, as_query: bool) -> list[Vector]:
        """Return one unit vector for each text."""
        try:
            self._model = self._model or embedders.connect(self._setting)
            given = [self._model.embed_query(texts[0])] if as_query else self._model.embed_documents(texts)
            vectors = [normalize(values) for values in given]
        except Exception as error:  # each client has its own exceptions
            raise EmbeddingFailed(clip(describe(error), 200)) from error
        self._size = self._size or max(map(len, vectors), default=0)
        usable = [each for each in vectors if len(each) == self._size > 0 and math.isfinite(sum(each))]
        if not len(usable) == len(vectors) == len(texts):
            raise EmbeddingFailed("it gave no usable vectors")
        return vectors
