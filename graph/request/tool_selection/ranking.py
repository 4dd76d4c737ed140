"""Ranks tools by how well their definitions fit a text: by its words (BM25F) and by its meaning, added up."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from handrail.base.words import stems
from handrail.graph.request.tool_selection.terms import Vocabulary, with_translations
from handrail.graph.request.tool_selection.vectors import unit, vector_of
from handrail.models.offer import Definition

_WEIGHTS = (3.0, 1.5, 1.0, 0.6)
"""Of a tool's name, its description, its arguments' names and allowed values, and the arguments' descriptions."""
_SATURATION, _LENGTH = 1.5, 0.6
_MEANING = 60.0
"""What the same meaning is worth. A rare word that both have gives about 10."""
_LONGEST = 4000
"""Characters that are read of each part of a definition."""


class Ranking:
    def __init__(self, definitions: Sequence[Definition]) -> None:
        self._names: list[str] = [each["function"]["name"] for each in definitions]
        tools = [_fields(each["function"]) for each in definitions]
        self._scores = _scores(tools)
        self._vocabulary = Vocabulary(self._scores.keys())
        vectors = np.array([vector_of(word for field in fields for word in field) for fields in tools])
        self._vectors = unit(vectors - vectors.mean(axis=0))  # what all tools have in common tells none apart

    def rank(self, text: str, most: int) -> list[tuple[str, float]]:
        """Names with their scores, the best first."""
        read = self._vocabulary.read(text)
        meaning = vector_of(english for word in read for english in word.english)
        totals = _MEANING * np.einsum("ij,j", self._vectors, meaning)  # `@` would start threads for so little
        for word in read:
            best: dict[int, float] = {}  # a word counts once, however many of its terms a tool has
            for term, sureness in word.terms.items():
                for tool, score in self._scores.get(term, {}).items():
                    best[tool] = max(best.get(tool, 0), score * sureness)
            totals[list(best)] += list(best.values())
        return [(self._names[tool], float(totals[tool])) for tool in np.argsort(-totals, kind="stable")[:most]]


def _scores(tools: list[list[list[str]]]) -> dict[str, dict[int, float]]:
    """For each term, what it is worth to each tool that has it."""
    means = [sum(map(len, column)) / len(column) or 1 for column in zip(*tools, strict=True)]
    counts: dict[str, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    for tool, fields in enumerate(tools):
        for field, weight, mean in zip(fields, _WEIGHTS, means, strict=True):
            for term, count in Counter(stems(field, "english")).items():
                counts[term][tool] += count * weight / (1 - _LENGTH + _LENGTH * len(field) / mean)
    scores = {}
    for term, by_tool in counts.items():
        most = (_SATURATION + 1) * math.log(1 + (len(tools) - len(by_tool) + 0.5) / (len(by_tool) + 0.5))
        scores[term] = {tool: most * count / (count + _SATURATION) for tool, count in by_tool.items()}
    return scores


def _fields(function: Mapping[str, Any]) -> list[list[str]]:
    names, descriptions = [], []
    for schema in _schemas(function.get("parameters")):
        if isinstance(properties := schema.get("properties"), dict):
            names += list(properties)
        if isinstance(values := schema.get("enum"), list):
            names += [value for value in values if isinstance(value, str)]
        if isinstance(description := schema.get("description"), str):
            descriptions.append(description)
    texts = (function["name"], function.get("description") or "", " ".join(names), " ".join(descriptions))
    return [with_translations(text[:_LONGEST]) for text in texts]


def _schemas(root: object) -> Iterator[dict[str, Any]]:
    waiting = [root]
    for part in waiting:
        if isinstance(part, dict):
            yield part
            waiting += [value for value in part.values() if isinstance(value, dict | list)]
        elif isinstance(part, list):
            waiting += part
