"""The web addresses that a thread's messages hold, and who put each there."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage

from handrail.base.memo import Memo
from handrail.base.urls import Url, parsed
from handrail.gate.context import GateContext
from handrail.gate.taint.history import HistoryIndex, history_index
from handrail.gate.taint.occurrence import LIST_OF_URLS, MAX_PUNCTUATION, strip_punctuation
from handrail.gate.taint.values import leaves
from handrail.tools.definition.tool import AnyTool

# Without a scheme it has to look like a host, and not be a part of a mail address, a path or a version number.
_ADDRESS = re.compile(
    r"""(?<![a-z0-9])(?P<scheme>https?://)(?:\[[0-9a-f:.]++\])?[^\s<>"`|]*+
        |(?<![\w@./\\:-])(?:(?:[\w-]++\.)+[^\W\d][\w-]++|localhost|[0-9]{1,3}(?:\.[0-9]{1,3}){3})
         (?![\w@-]|\.\w)(?::[0-9]++)?(?:[/?\#][^\s<>"`|]*+)?
    """,
    re.IGNORECASE | re.VERBOSE,
)
_BRACKET = re.compile(r"[()\[\]]")


def addresses_in(text: str) -> Iterator[Url]:
    """Yield each web address in the text, and the variants of it that carry no further data."""
    for found in _ADDRESS.finditer(LIST_OF_URLS.sub(" ", text)):
        word, _, linked = found[0].partition("](")
        # A Markdown link whose text is an address, or several links without a gap.
        for part in (word, *linked.split("](")) if linked else (word,):
            yield from _variants(_balanced(part))


def _variants(word: str) -> Iterator[Url]:
    shortest = len(strip_punctuation(word))
    # Whether a closing mark belongs to the address or to the sentence cannot be known.
    for end in {*range(shortest, min(len(word), shortest + MAX_PUNCTUATION)), len(word)}:
        for url in filter(None, {parsed(word[:end], "http"), parsed(word[:end], "https")}):
            secure = url._replace(scheme="https", port=443) if (url.scheme, url.port) == ("http", 80) else url
            yield from {url, secure, url._replace(fragment=""), secure._replace(fragment="")}


def _balanced(word: str) -> str:
    """Cut the word at the first closing bracket that has no opening one in it."""
    depth = 0
    for bracket in _BRACKET.finditer(word):
        depth += 1 if bracket[0] in "([" else -1
        if depth < 0:
            return word[: bracket.start()]
    return word


class _AddressIndex:
    """Maps each address to the position of the first message that holds it."""

    def __init__(self) -> None:
        self.length = 0
        self.typed: dict[Url, int] = {}
        self.returned: dict[Url, int] = {}
        self.supplied: set[Url] = set()

    def extend(self, messages: Sequence[AnyMessage], history: HistoryIndex) -> None:
        for index in range(self.length, len(messages)):
            message, source = messages[index], history.sources[index]
            if source.vouches == "typed":
                for url in addresses_in(source.body):
                    self.typed.setdefault(url, index)
            elif source.public:
                for url in set(addresses_in(source.public)) - self.supplied:
                    self.returned.setdefault(url, index)
            for call in message.tool_calls if isinstance(message, AIMessage) else ():
                self.supplied.update(_supplied(call["args"], history.tools.get(call["name"])))
            self.length = index + 1


def _supplied(args: Mapping[str, Any], tool: AnyTool | None) -> Iterator[Url]:
    """Yield the addresses in a call's arguments, which its result may merely echo.

    The host that the call opens is left out: it has already received whatever its address could leak.
    """
    for name, value in args.items():
        for leaf in leaves(value):
            opened = parsed(leaf) if tool and tool.outbound == "address" and name in tool.targets else None
            yield from (url for url in addresses_in(str(leaf)) if not opened or url.host != opened.host)


_indexes: Memo[_AddressIndex] = Memo()


class Addresses:
    """Looks up addresses in the messages that the model had read when it made a call."""

    def __init__(self, context: GateContext) -> None:
        messages = self._messages = context.history
        history = self._history = history_index(messages, context.gate.tools)
        self._length = len(messages)
        with history.lock:
            self._index = _indexes.get(history) or _indexes.put(history, _AddressIndex())
            self._index.extend(messages, history)

    def is_typed(self, url: Url) -> bool:
        return self._index.typed.get(url, self._length) < self._length

    def may_be_local_name(self, url: Url) -> bool:
        """Whether the user typed it only without a scheme, and the thread has used it as a name, as with notes.md."""
        typed = (found for source in self._history.typed(self._length) for found in _ADDRESS.finditer(source.body))
        words = [found for found in typed if url in addresses_in(found[0])]
        if not words or any(found["scheme"] for found in words):
            return False
        names = "|".join({re.escape(strip_punctuation(_balanced(found[0]))) for found in words})
        name = re.compile(rf"(?<![\w@.-])(?<!://)(?:{names})(?![\w-]|\.\w)", re.IGNORECASE)
        return any(map(name.search, self._local_texts()))

    def _local_texts(self) -> Iterator[str]:
        """Yield the private results, and the arguments of the calls that do not reach the outside."""
        for message, source in zip(self._messages, self._history.sources, strict=False):
            if source.private and message.type == "tool":
                yield message.text.replace("\\n", " ")
            for call in message.tool_calls if isinstance(message, AIMessage) else ():
                if not getattr(self._history.tools.get(call["name"]), "outbound", False):
                    yield from map(str, leaves(call["args"]))

    def is_returned(self, url: Url) -> bool:
        return self._index.returned.get(url, self._length) < self._length
