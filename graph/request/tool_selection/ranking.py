"""Ranks tools against a text, by the sum of a keyword score (BM25F) and an embedding similarity."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from operator import sub
from typing import Any

from handrail.base.schema.walk import map_subschemas
from handrail.base.vectors import cosine, normalize
from handrail.base.words import stems
from handrail.graph.request.tool_selection.embedding import embed
from handrail.graph.request.tool_selection.terms import Vocabulary, with_translations
from handrail.models.offer import Definition

_FIELD_WEIGHTS = (3.0, 1.5, 1.0, 0.6)
"""Of a tool's name, its description, its arguments' names and allowed values, and the arguments' descriptions."""
_K1, _B = 1.5, 0.6
_EMBEDDING_WEIGHT = 60.0
"""The score for a cosine similarity of 1. A shared rare word scores about 10."""
_MAX_FIELD_CHARS = 4000


class Ranking:
    def __init__(self, definitions: Sequence[Definition]) -> None:
        self._names: list[str] = [each["function"]["name"] for each in definitions]
        tools = [_fields(each["function"]) for each in definitions]
        self._term_scores = _term_scores(tools)
        self._vocabulary = Vocabulary(self._term_scores.keys())
        vectors = [embed(word for field in fields for word in field) for fields in tools]
        mean = [sum(column) / len(column) for column in zip(*vectors, strict=True)]  # what all tools have in common
        self._vectors = [normalize([*map(sub, vector, mean, strict=False)]) for vector in vectors]

    def rank(self, text: str, limit: int) -> list[tuple[str, float]]:
        """Return tool names with their scores, best first."""
        words = self._vocabulary.expand(text)
        embedding = embed(english for word in words for english in word.english)
        totals = [_EMBEDDING_WEIGHT * cosine(vector, embedding) for vector in self._vectors]
        for word in words:
            best: dict[int, float] = {}  # a word counts once, however many of its terms a tool has
            for term, confidence in word.terms.items():
                for tool, score in self._term_scores.get(term, {}).items():
                    best[tool] = max(best.get(tool, 0), score * confidence)
            for tool, score in best.items():
                totals[tool] += score
        return heapq.nlargest(limit, zip(self._names, totals, strict=True), key=lambda pair: pair[1])


def _term_scores(tools: list[list[list[str]]]) -> dict[str, dict[int, float]]:
    """Build the inverted index: for each term, its BM25F score in each tool that has it."""
    means = [sum(map(len, column)) / len(column) or 1 for column in zip(*tools, strict=True)]
    counts: dict[str, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    for tool, fields in enumerate(tools):
        for field, weight, mean in zip(fields, _FIELD_WEIGHTS, means, strict=True):
            for term, count in Counter(stems(field, "english")).items():
                counts[term][tool] += count * weight / (1 - _B + _B * len(field) / mean)
    scores = {}
    for term, by_tool in counts.items():
        weighted_idf = (_K1 + 1) * math.log(1 + (len(tools) - len(by_tool) + 0.5) / (len(by_tool) + 0.5))
        scores[term] = {tool: weighted_idf * count / (count + _K1) for tool, count in by_tool.items()}
    return scores


def _fields(function: Mapping[str, Any]) -> list[list[str]]:
    names, descriptions = [], []
    schemas = [function.get("parameters") or {}]
    for schema in schemas:
        map_subschemas(schema, schemas.append)
        if isinstance(properties := schema.get("properties"), dict):
            names += list(properties)
        if isinstance(values := schema.get("enum"), list):
            names += [value for value in values if isinstance(value, str)]
        if isinstance(description := schema.get("description"), str):
            descriptions.append(description)
    texts = (function["name"], function.get("description") or "", " ".join(names), " ".join(descriptions))
    return [with_translations(text[:_MAX_FIELD_CHARS]) for text in texts]
