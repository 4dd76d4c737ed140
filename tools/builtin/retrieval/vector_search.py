"""Ranks passages by cosine similarity. Vectors are stored by their text's hash, so no text is embedded twice."""

import time
from sqlite3 import Connection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from handrail.base.secrets import describe
from handrail.base.text import clip
from handrail.tools.builtin.retrieval import embedders

Vectors = NDArray[np.float32]

MAX_MODELS = 2
_BATCH = 16
_CANDIDATES = 200
_FETCH_SIZE = 4096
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
        self._probe = self.embed([_PROBE], as_query=True)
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
            rows = [(self._id, digest, vector.tobytes()) for digest, vector in zip(digests, vectors, strict=True)]
            with database:
                database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?, ?)", rows)
            if time.monotonic() >= deadline:
                return

    def rank(self, database: Connection, query: Vectors) -> dict[int, float]:
        """Score passages from 0 (the median) to 1 (the best), since raw cosines differ from model to model."""
        stored = database.execute(
            "SELECT id, vector FROM vectors CROSS JOIN passages USING (digest) WHERE +model = ?", [self._id]
        )
        ids: list[int] = []
        blocks = []
        while rows := stored.fetchmany(_FETCH_SIZE):
            ids += (row[0] for row in rows)
            blocks.append(np.frombuffer(b"".join(row[1] for row in rows), np.float32).reshape(len(rows), -1) @ query[0])
        if not ids:
            return {}
        similarity = np.concatenate(blocks)
        top, median = similarity.max(), np.quantile(similarity, 0.5, method="lower")
        median = median if median < top else 0
        best = np.argsort(-similarity)[:_CANDIDATES]
        return {
            ids[index]: float((similarity[index] - median) / (top - median))
            for index in best
            if similarity[index] > median
        }

    def _identify_model(self, database: Connection) -> int:
        """Return the row id of the model, known by its vector for a fixed text: a name can get new weights."""
        name = embedders.name_of(self._setting)
        with database:
            database.execute("BEGIN IMMEDIATE")
            known = database.execute(
                "SELECT id, probe FROM models WHERE name = ? AND length(probe) = ?", (name, self._probe.nbytes)
            )
            same = [
                key
                for key, probe in known
                if np.linalg.norm(np.frombuffer(probe, np.float32) - self._probe) < _SAME_MODEL
            ]
            saved = database.execute(
                "INSERT INTO models VALUES (?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET used = excluded.used",
                (same[0] if same else None, name, self._probe.tobytes(), time.time()),
            )
            database.execute(
                "DELETE FROM models WHERE id NOT IN (SELECT id FROM models ORDER BY used DESC LIMIT ?)", [MAX_MODELS]
            )
        return int(same[0] if same else saved.lastrowid or 0)

    def embed(self, texts: list[str], *, as_query: bool) -> Vectors:
        """Return one unit vector for each text, as the rows of a matrix."""
        try:
            self._model = self._model or embedders.connect(self._setting)
            given = [self._model.embed_query(texts[0])] if as_query else self._model.embed_documents(texts)
            vectors = np.asarray(given, np.float32)
        except Exception as error:  # each client has its own exceptions
            raise EmbeddingFailed(clip(describe(error), 200)) from error
        width = getattr(self, "_probe", vectors).shape[-1]
        if vectors.shape != (len(texts), width) or not width or not np.isfinite(vectors).all():
            raise EmbeddingFailed("it gave no usable vectors")
        unit: Vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), np.float32(1e-12))
        return unit
