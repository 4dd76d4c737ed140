"""All the tools of an agent that has many, and the tool with which a model searches them."""

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from functools import cached_property, lru_cache
from itertools import zip_longest
from typing import TYPE_CHECKING, Literal

from handrail.base.errors import ToolError
from handrail.base.text import to_json
from handrail.base.tokens import definition_tokens
from handrail.prompts import render
from handrail.tools import BUILTIN
from handrail.tools.definition.decorator import tool
from handrail.tools.definition.tool import AnyTool

if TYPE_CHECKING:
    from handrail.graph.request.tool_selection.ranking import Ranking

MaxTools = int | Literal["auto"] | None

SMALL_MODEL, LARGE_MODEL = 28, 64
"""The defaults. The first holds all built-in tools and a few more. The second is half of what OpenAI accepts."""

_MATCHES, _WORTH, _LEAST_MATCHES = 13, 12.5, 5
"""A request brings in so many tools, but beyond the first few no more text than so many average ones have."""
_FOUND, _ALIKE, _SIZE_OF_SEARCH = 8, 5, 300
_FAINT, _FAR_BEHIND, _CLEAR = 10, 0.3, 25
"""Scores: one that chance gives, the share of the best below which a tool is no rival, and a real match."""
_LONGEST, _MOST_CLAUSES, _PER_CLAUSE = 4000, 12, 4
_CLAUSE = re.compile(r"[.?!;]\s|\n|\s(?:and|then|also|und|dann|danach|außerdem)\s")
_NAME = re.compile(r"[A-Za-z0-9_-]+")


class Catalogue:
    def __init__(self, tools: Mapping[str, AnyTool]) -> None:
        self.tools = tools
        self.search_name = "search_tools"
        while self.search_name in tools:
            self.search_name += "_"
        # Each step of a turn asks again.
        self.ranked, self.like = lru_cache(256)(self._ranked), lru_cache(256)(self._like)

    @cached_property
    def pinned(self) -> list[str]:
        """No description could say which questions the built-in tools answer: that lies in the user's data."""
        built_in = {each.source for each in BUILTIN}
        return [name for name, each in self.tools.items() if each.pinned or each.source in built_in]

    @cached_property
    def sizes(self) -> dict[str, int]:
        """In characters."""
        return {name: len(to_json(each.definition)) for name, each in self.tools.items()}

    def tokens_in(self, names: Iterable[str]) -> int:
        """Roughly."""
        return definition_tokens(sum(self.sizes.get(name, _SIZE_OF_SEARCH) for name in names))

    def matches(self, text: str, *, strict: bool = False) -> list[str]:
        """About a dozen tools for a request, the best first. If `strict`, only those with a fair chance."""
        text = shortened(text)
        ranked = self.ranked(text)
        least = max(_FAINT, ranked[0][1] * _FAR_BEHIND) if strict else 0
        best = [name for name, score in ranked if score > least]
        # Tools that are alike must not crowd out the one for another part of the request.
        clauses = _CLAUSE.split(text)
        parts = [self.ranked(clause) for clause in clauses[:_MOST_CLAUSES]] if len(clauses) > 1 else []
        rivals = [[name for name, score in part[:_PER_CLAUSE] if score >= _CLEAR] for part in parts]
        in_turns = [name for turn in zip_longest(best, *rivals) for name in turn if name]
        names = list(dict.fromkeys([*self.named_in(text), *in_turns]))
        room = _WORTH * self._mean_size
        for count, name in enumerate(names):
            room -= self.sizes[name]
            if count == _MATCHES or (room < 0 and count >= _LEAST_MATCHES):
                return names[:count]
        return names

    def found(self, query: str) -> list[str]:
        query = shortened(query)
        exact = [query.strip()] if query.strip() in self.tools else self.named_in(query)
        return list(dict.fromkeys([*exact, *(name for name, score in self.ranked(query) if score > _FAINT)]))[:_FOUND]

    def _like(self, name: str) -> list[str]:
        """What a model may have meant by a tool that does not exist: in spelling, or in sense."""
        if name == "unnamed":  # stands for a call that could not be read
            return []
        return list(dict.fromkeys([*get_close_matches(name, self.tools, n=2, cutoff=0.8), *self.found(name)]))[:_ALIKE]

    def named_in(self, text: str) -> list[str]:
        """A name that is a plain word, such as `order`, may stand in a text by chance, unless it is quoted."""
        names = (name for name in dict.fromkeys(_NAME.findall(text)) if name in self.tools)
        return [name for name in names if not (name.isalpha() and name[1:].islower()) or f"`{name}`" in text]

    def search(self, query: str) -> str:
        """Names alone, since a description may be an outsider's text. The next request holds the definitions."""
        if not query.strip():
            raise ToolError(render("search/empty"))
        found = self.found(query)
        return render("search/found", tools=", ".join(found)) if found else render("search/nothing")

    def _ranked(self, text: str) -> list[tuple[str, float]]:
        return self._ranking.rank(text, 2 * _MATCHES)

    @cached_property
    def _mean_size(self) -> float:
        return sum(self.sizes.values()) / len(self.sizes)

    @cached_property
    def _ranking(self) -> "Ranking":
        from handrail.graph.request.tool_selection.ranking import Ranking  # it loads NumPy

        return Ranking([each.definition for each in self.tools.values()])


def shortened(text: str) -> str:
    """What a long message asks for stands at its beginning or its end."""
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST // 2]}\n{text[1 - _LONGEST // 2 :]}"


def with_search(tools: Mapping[str, AnyTool], max_tools: MaxTools) -> dict[str, AnyTool]:
    """Adds the search if it may be needed. That hangs on the model, which is not known yet, and on `output`."""
    if max_tools is None or len(tools) < (SMALL_MODEL if max_tools == "auto" else max_tools):
        return dict(tools)
    catalogue = Catalogue(tools)
    query = {"type": "string", "description": render("search/query")}
    parameters = {"type": "object", "properties": {"query": query}, "required": ["query"]}
    schema = {"name": catalogue.search_name, "description": render("search/tool"), "parameters": parameters}
    return {**tools, catalogue.search_name: tool(catalogue.search, schema=schema, risk="read", neutral=True)}


def catalogue_of(tools: Mapping[str, AnyTool]) -> Catalogue | None:
    owners = (getattr(each.run.function, "__self__", None) for each in tools.values())
    return next((owner for owner in owners if isinstance(owner, Catalogue)), None)


def without_search(tools: Mapping[str, AnyTool]) -> Mapping[str, AnyTool]:
    return catalogue.tools if (catalogue := catalogue_of(tools)) else tools
