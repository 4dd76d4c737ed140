"""Selects the tools for one request. It depends only on the messages, so every process selects the same."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from langchain_core.messages import AIMessage, AnyMessage

from handrail.base.notes import notes_on, origin_of
from handrail.graph.request.shortening import request_slice
from handrail.graph.request.tool_selection.catalogue import LARGE_MODEL, SMALL_MODEL, Catalogue, MaxTools, as_query
from handrail.models.offer import Offer

_SHARE_OF_WINDOW = 0.6
_MAX_HINTS = 3
"""Tools selected for a text beside the request: piped input, or the reply that the user is answering."""


@dataclass(frozen=True)
class ToolBudget:
    tools: int
    tokens: float

    @classmethod
    def of(cls, max_tools: MaxTools, offer: Offer, *, small: bool, window: int | None) -> "ToolBudget":
        max_count = max_tools if isinstance(max_tools, int) else SMALL_MODEL if small else LARGE_MODEL
        return cls(max(max_count - bool(offer.extra), 1), window * _SHARE_OF_WINDOW if window else float("inf"))


def offered_before(messages: Sequence[AnyMessage]) -> list[str]:
    for message in reversed(messages):
        if message.type == "ai" and isinstance(names := notes_on(message).get("tools"), list):
            return [name for name in names if isinstance(name, str)]
    return []


class Selection:
    def __init__(self, catalogue: Catalogue, messages: Sequence[AnyMessage], prompt: str, budget: ToolBudget) -> None:
        self._catalogue, self._messages, self._prompt, self._budget = catalogue, messages, prompt, budget
        self._request = request_slice(messages, len(messages) - 1)

    def choose(self, before: Sequence[str], required: str | None) -> list[str]:
        """Return the tools to offer. Earlier ones keep their order and new ones follow, for the prompt cache."""
        tools, search = self._catalogue.tools, self._catalogue.search_name
        if len(self._within_budget(tools)) == len(tools) and required != search:
            return list(tools)
        before = [name for name in before if name in tools or name == search]
        wanted = self._within_budget(self._wanted(required, strict=bool(before)))
        # The tools that every conversation gets come first, so that conversations share a cached prefix.
        constant = [name for name in (*self._catalogue.pinned, search) if name in wanted]
        grown = list(dict.fromkeys([*before, *constant, *wanted]))
        if len(self._within_budget(grown)) == len(grown):
            return grown
        # Over budget. Dropping all idle tools breaks the cache once; dropping a few would break it on each turn.
        used = [name for name in dict.fromkeys(self._called(self._messages[: self._request.start])) if name in before]
        kept = self._within_budget(wanted + used[:_MAX_HINTS])
        return [name for name in grown if name in kept]

    def _wanted(self, required: str | None, *, strict: bool) -> list[str]:
        """Return the candidates in order of priority."""
        catalogue, max_count = self._catalogue, self._budget.tools
        asked = self._messages[self._request]
        request = "\n".join(str(message.text) for message in asked if origin_of(message) != "piped")
        matches = list(dict.fromkeys([*catalogue.matches(request, strict=strict), *self._hints(request, strict)]))
        ranks = {name: rank for rank, (name, _) in enumerate(catalogue.ranked(as_query(request)))}
        pinned = sorted(catalogue.pinned, key=lambda name: ranks.get(name, len(ranks)))
        in_use = list(dict.fromkeys(self._called(self._messages[self._request.stop :], with_suggested=True)))
        share = max_count // 4 if len(pinned) < max_count - max_count // 4 else max_count // 2
        ahead = max(share - len(in_use), 0)
        return [
            *([required] if required and (required in catalogue.tools or required == catalogue.search_name) else []),
            *([catalogue.search_name] if max_count > 1 else []),
            *in_use,
            *matches[:ahead],
            *pinned,
            *matches[ahead:],
            *catalogue.named_in(self._prompt),
        ]

    def _hints(self, request: str, strict: bool) -> Iterator[str]:
        catalogue, earlier = self._catalogue, self._messages[: self._request.start]
        texts = [message.text for message in self._messages[self._request] if origin_of(message) == "piped"]
        if not catalogue.matches(request, strict=True):  # "Yes, do that"
            texts += [message.text for message in earlier[-1:] if message.type == "ai"]
        if not strict:  # an imported history: no tools were selected for its earlier requests
            texts += [message.text for message in earlier if message.type == "human"][-1:]
            yield from list(dict.fromkeys(self._called(earlier)))[:_MAX_HINTS]
        for text in texts:
            yield from catalogue.matches(str(text), strict=True)[:_MAX_HINTS]

    def _called(self, messages: Sequence[AnyMessage], *, with_suggested: bool = False) -> Iterator[str]:
        """Yield the called tools, latest first. Suggested ones come from searches, unknown names and skills."""
        catalogue = self._catalogue
        for message in reversed(messages):
            if isinstance(message, AIMessage):
                for call in message.tool_calls:
                    if call["name"] in catalogue.tools:
                        yield call["name"]
                    elif with_suggested and call["name"] == catalogue.search_name:
                        yield from catalogue.find(str(call["args"].get("query", "")))
                    elif with_suggested:
                        yield from catalogue.similar(call["name"])
            # Other results are ignored, so that untrusted text cannot get a tool offered.
            elif with_suggested and message.type == "tool" and message.name in catalogue.skills:
                yield from catalogue.named_in(str(message.text))

    def _within_budget(self, names: Iterable[str]) -> list[str]:
        """Keep the tools that fit the budget, and at least one of the agent's own whatever its size."""
        fitting: list[str] = []
        filled = 0
        for name in dict.fromkeys(names):
            size = self._catalogue.tokens_in([name])
            if len(fitting) == self._budget.tools:
                break
            if fitting in ([], [self._catalogue.search_name]) or filled + size <= self._budget.tokens:
                fitting.append(name)
                filled += size
        return fitting
