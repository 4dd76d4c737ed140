"""A searchable index of an agent's tools, and the `search_tools` tool that lets the model query it."""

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
from handrail.tools.definition.decorator import tool
from handrail.tools.definition.tool import AnyTool

if TYPE_CHECKING:
    from handrail.graph.request.tool_selection.ranking import Ranking

MaxTools = int | Literal["auto"] | None

SMALL_MODEL, LARGE_MODEL = 28, 64
"""Defaults for `max_tools`: all built-in tools and a few more, and half of what OpenAI accepts."""

_MIN_MATCHES, _MAX_MATCHES, _MATCH_BUDGET = 5, 13, 12.5
"""Tools that one request selects. Past the minimum, their text must fit in `_MATCH_BUDGET` tools of average size."""
_MAX_SEARCH_RESULTS, _MAX_SUGGESTIONS, _SEARCH_TOOL_CHARS = 8, 5, 300
_NOISE_SCORE, _STRONG_SCORE, _MIN_SHARE_OF_BEST = 10, 25, 0.3
_MAX_QUERY_CHARS, _MAX_CLAUSES, _PER_CLAUSE = 4000, 12, 4
_CLAUSE = re.compile(r"[.?!;]\s|\n|\s(?:and|then|also|und|dann|danach|außerdem)\s")
_NAME = re.compile(r"[A-Za-z0-9_-]+")


class Catalogue:
    def __init__(self, tools: Mapping[str, AnyTool]) -> None:
        self.tools = tools
        self.search_name = "search_tools"
        while self.search_name in tools:
            self.search_name += "_"
        # Cached, since each step of a turn repeats the same queries.
        self.ranked, self.similar = lru_cache(256)(self._ranked), lru_cache(256)(self._similar)

    @cached_property
    def pinned(self) -> list[str]:
        """The tools that are always offered. Built-in ones are, since their relevance depends on the user's data."""
        from handrail.tools import BUILTIN  # a hundred modules, which an agent with few tools does without

        built_in = {each.source for each in BUILTIN}
        return [name for name, each in self.tools.items() if each.pinned or each.source in built_in]

    @cached_property
    def skills(self) -> set[str]:
        from handrail.tools.skills import is_skill

        return {name for name, each in self.tools.items() if is_skill(each)}

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The length of each tool's definition, in characters."""
        return {name: len(to_json(each.definition)) for name, each in self.tools.items()}

    def tokens_in(self, names: Iterable[str]) -> int:
        return definition_tokens(sum(self.sizes.get(name, _SEARCH_TOOL_CHARS) for name in names))

    def matches(self, text: str, *, strict: bool = False) -> list[str]:
        """Return the tools that match a request, best first. `strict` drops the weak matches."""
        text = as_query(text)
        ranked = self.ranked(text)
        min_score = max(_NOISE_SCORE, ranked[0][1] * _MIN_SHARE_OF_BEST) if strict else 0
        best = [name for name, score in ranked if score > min_score]
        # Rank each clause too, so that similar tools do not crowd out the one for another part of the request.
        clauses = _CLAUSE.split(text)
        parts = [self.ranked(clause) for clause in clauses[:_MAX_CLAUSES]] if len(clauses) > 1 else []
        by_clause = [[name for name, score in part[:_PER_CLAUSE] if score >= _STRONG_SCORE] for part in parts]
        interleaved = [name for turn in zip_longest(best, *by_clause) for name in turn if name]
        names = list(dict.fromkeys([*self.named_in(text), *interleaved]))
        budget = _MATCH_BUDGET * self._mean_size
        for count, name in enumerate(names):
            budget -= self.sizes[name]
            if count == _MAX_MATCHES or (budget < 0 and count >= _MIN_MATCHES):
                return names[:count]
        return names

    def find(self, query: str) -> list[str]:
        query = as_query(query)
        exact = [query.strip()] if query.strip() in self.tools else self.named_in(query)
        ranked = [name for name, score in self.ranked(query) if score > _NOISE_SCORE]
        return list(dict.fromkeys(exact + ranked))[:_MAX_SEARCH_RESULTS]

    def _similar(self, name: str) -> list[str]:
        """Return the tools that are close to an unknown name in spelling or in meaning."""
        if name == "unnamed":  # stands for a call that could not be read
            return []
        close = get_close_matches(name, self.tools, n=2, cutoff=0.8)
        return list(dict.fromkeys(close + self.find(name)))[:_MAX_SUGGESTIONS]

    def named_in(self, text: str) -> list[str]:
        """Return the tools that a text names. A name that is a plain word, such as `order`, needs backticks."""
        names = (name for name in dict.fromkeys(_NAME.findall(text)) if name in self.tools)
        return [name for name in names if not (name.isalpha() and name[1:].islower()) or f"`{name}`" in text]

    def search(self, query: str) -> str:
        """List the matching tools by name only, since a description may be untrusted. The next request has them."""
        if not query.strip():
            raise ToolError(render("search/empty"))
        found = self.find(query)
        return render("search/found", tools=", ".join(found)) if found else render("search/nothing")

    def _ranked(self, text: str) -> list[tuple[str, float]]:
        return self._ranking.rank(text, 2 * _MAX_MATCHES)

    @cached_property
    def _mean_size(self) -> float:
        return sum(self.sizes.values()) / len(self.sizes)

    @cached_property
    def _ranking(self) -> "Ranking":
        from handrail.graph.request.tool_selection.ranking import Ranking  # few agents need it

        return Ranking([each.definition for each in self.tools.values()])


def as_query(text: str) -> str:
    """Cut the middle out of a long text, since the task usually stands at its start or its end."""
    half = _MAX_QUERY_CHARS // 2
    return text if len(text) <= _MAX_QUERY_CHARS else f"{text[:half]}\n{text[1 - half :]}"


def with_search(tools: Mapping[str, AnyTool], max_tools: MaxTools) -> dict[str, AnyTool]:
    """Add the search tool if it may be needed. That depends on the model and on `output`, both unknown yet."""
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
