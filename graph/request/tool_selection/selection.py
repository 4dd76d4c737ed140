"""Chooses the tools of one request. It follows from the messages alone, so any process comes to the same choice."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from langchain_core.messages import AIMessage, AnyMessage, ToolMessage

from handrail.base.notes import notes_on, origin_of
from handrail.graph.request.shortening import request_slice
from handrail.graph.request.tool_selection.catalogue import LARGE_MODEL, SMALL_MODEL, Catalogue, MaxTools, shortened
from handrail.models.offer import Offer
from handrail.tools.skills import is_skill

NOTE = "tools"
"""The note on a reply that holds the tools of its request, if they differ from those of the request before."""

_SHARE_OF_WINDOW = 0.6
_HINTS = 3
"""Tools for a text that only goes with the request: piped input, or the reply that the request answers."""


@dataclass(frozen=True)
class Room:
    tools: int
    tokens: float

    @classmethod
    def of(cls, max_tools: MaxTools, offer: Offer, *, small: bool, window: int | None) -> "Room":
        most = max_tools if isinstance(max_tools, int) else SMALL_MODEL if small else LARGE_MODEL
        return cls(max(most - bool(offer.extra), 1), window * _SHARE_OF_WINDOW if window else float("inf"))


def offered_before(messages: Sequence[AnyMessage]) -> list[str]:
    for message in reversed(messages):
        if message.type == "ai" and isinstance(names := notes_on(message).get(NOTE), list):
            return [name for name in names if isinstance(name, str)]
    return []


class Selection:
    def __init__(self, catalogue: Catalogue, messages: Sequence[AnyMessage], prompt: str, room: Room) -> None:
        self._catalogue, self._messages, self._prompt, self._room = catalogue, messages, prompt, room
        self._request = request_slice(messages, len(messages) - 1)

    def choose(self, before: Sequence[str], demanded: str | None) -> list[str]:
        """What was offered before stays in its place, and new tools follow, so that a prompt cache holds."""
        tools, search = self._catalogue.tools, self._catalogue.search_name
        if len(self._fitting(tools)) == len(tools) and demanded != search:
            return list(tools)
        before = [name for name in before if name in tools or name == search]
        wanted = self._fitting(self._wanted(demanded, strict=bool(before)))
        # What every conversation gets comes first, so that they share a cache too.
        constant = [name for name in (*self._catalogue.pinned, search) if name in wanted]
        grown = list(dict.fromkeys([*before, *constant, *wanted]))
        if len(self._fitting(grown)) == len(grown):
            return grown
        # Full. Dropping all that is idle costs the cache once, where making just enough room would cost it each turn.
        used = list(self._called(self._messages[: self._request.start]))
        kept = self._fitting([*wanted, *list(dict.fromkeys(name for name in used if name in before))[:_HINTS]])
        return [name for name in grown if name in kept]

    def _wanted(self, demanded: str | None, *, strict: bool) -> list[str]:
        """The most needed first."""
        catalogue, most = self._catalogue, self._room.tools
        asked = self._messages[self._request]
        request = "\n".join(str(message.text) for message in asked if origin_of(message) != "piped")
        matches = list(dict.fromkeys([*catalogue.matches(request, strict=strict), *self._hints(request, strict)]))
        places = {name: place for place, (name, _) in enumerate(catalogue.ranked(shortened(request)))}
        pinned = sorted(catalogue.pinned, key=lambda name: places.get(name, len(places)))
        in_use = list(dict.fromkeys(self._called(self._messages[self._request.stop :], with_leads=True)))
        share = most // 4 if len(pinned) < most - most // 4 else most // 2
        ahead = max(share - len(in_use), 0)
        return [
            *([demanded] if demanded and (demanded in catalogue.tools or demanded == catalogue.search_name) else []),
            *([catalogue.search_name] if most > 1 else []),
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
        if not strict:  # a history from elsewhere, whose earlier requests have brought in nothing
            texts += [message.text for message in earlier if message.type == "human"][-1:]
            yield from list(dict.fromkeys(self._called(earlier)))[:_HINTS]
        for text in texts:
            yield from catalogue.matches(str(text), strict=True)[:_HINTS]

    def _called(self, messages: Sequence[AnyMessage], *, with_leads: bool = False) -> Iterator[str]:
        """The latest first. Leads are what a search found, what a made-up name is like, and what a skill names."""
        catalogue = self._catalogue
        for message in reversed(messages):
            if isinstance(message, AIMessage):
                for call in message.tool_calls:
                    if call["name"] in catalogue.tools:
                        yield call["name"]
                    elif with_leads and call["name"] == catalogue.search_name:
                        yield from catalogue.found(str(call["args"].get("query", "")))
                    elif with_leads:
                        yield from catalogue.like(call["name"])
            # Any other result is left unread: an outsider's text must not bring a tool to the model's notice.
            elif with_leads and isinstance(message, ToolMessage) and is_skill(catalogue.tools.get(message.name or "")):
                yield from catalogue.named_in(str(message.text))

    def _fitting(self, names: Iterable[str]) -> list[str]:
        """As many as there is room for, and one tool of the agent's whatever its size."""
        fitting: list[str] = []
        filled = 0
        for name in dict.fromkeys(names):
            size = self._catalogue.tokens_in([name])
            if len(fitting) == self._room.tools:
                break
            if fitting in ([], [self._catalogue.search_name]) or filled + size <= self._room.tokens:
                fitting.append(name)
                filled += size
        return fitting
