"""Where a value came from: the user, a trusted tool, an outsider's text, or the model alone."""

import json
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, ToolMessage

from handrail.base.memo import Memo
from handrail.gate.context import GateContext
from handrail.gate.taint.digest import digest_of
from handrail.gate.taint.echoes import TELLING, Given, carrying, pieces_of
from handrail.gate.taint.occurrence import UNSPACED, Text
from handrail.gate.taint.sources import trust_in
from handrail.gate.taint.values import leaves, sought

_NUMBER = re.compile(r"[-+]?([0-9]+(?:[.,][0-9]+)?)\.?")
_given: Memo[list[Given]] = Memo()
_whole: Memo[tuple[object, str, Text]] = Memo()


class Provenance:
    """Of the values in one call, judged by the messages that the model had read."""

    def __init__(self, context: GateContext) -> None:
        self._context, messages = context, context.history
        self._messages, digest = messages, digest_of(messages, context.gate.tools)
        self._sources, self._typed = digest.sources, digest.typed(len(messages))
        self._echoed_by: dict[str, str] = {}

    def is_typed(self, value: Any) -> bool:
        """By a person: in a message, or as a new value in an edit."""
        stands_in = sought(value)
        return any(stands_in(source.text) for source in self._typed) or self.is_edited(value)

    def is_edited(self, value: Any) -> bool:
        return _key(value) in self._edited

    def is_typed_phrase(self, value: Any) -> bool:
        """Like `is_typed`, but ignoring case and commas: "paris texas" covers "Paris, Texas"."""
        if self.is_typed(value):
            return True
        if not isinstance(value, str):
            return False
        phrase, texts = _as_phrase(value), (_as_phrase(source.body) for source in self._typed)
        unspaced = len(phrase) > 1 and all(map(UNSPACED.match, phrase))
        return any(phrase in text if unspaced else Text(text).holds(phrase) for text in texts)

    def is_vouched(self, value: Any, argument: str) -> bool:
        if self.is_typed(value) and not self.ambiguous_in(value, argument):
            return True
        return self.is_edited(value) or self._is_returned(value)

    def ambiguous_in(self, value: Any, argument: str | None = None) -> str | None:
        """If the value is a short number, the name of the first untrusted text that mentions it.

        The user may have typed the same number as a day, an hour or an amount, so typing it proves nothing.
        None if the model had already passed it as `argument` by then, since it took that meaning from the user.
        """
        number = _NUMBER.fullmatch(_key(value).strip('"'))
        if not number or sum(map(str.isdigit, number[1])) >= TELLING:
            return None
        digits = re.compile(rf"(?<![0-9])0*{re.escape(number[1].lstrip('0') or '0')}(?![0-9])")
        stands_in = sought(value)
        for message, source in zip(self._messages, self._sources, strict=False):
            if isinstance(message, AIMessage):
                passed = (leaf for call in message.tool_calls for leaf in leaves(call["args"].get(argument or "")))
                if any(_key(leaf).strip('"') == number[0] for leaf in passed):
                    return None
            elif source.untrusted:
                folded, text = _searchable(message)
                if digits.search(folded) or stands_in(text):
                    return source.untrusted
        return None

    def seen_in(self, value: Any) -> str | None:
        """The first untrusted text that holds the value: a short one whole, a longer one in any case or part."""
        long, stands_in = isinstance(value, str) and len(value) >= TELLING and value.casefold(), sought(value)
        for message, source in zip(self._messages, self._sources, strict=False):
            if source.untrusted and message.type != "ai" and not isinstance(value, bool):
                folded, text = _searchable(message)
                if long in folded if long else stands_in(text):
                    return source.untrusted
        return None

    def echoed_by(self, value: Any) -> str | None:
        """The trusted tool whose result `is_vouched` has passed over."""
        return self._echoed_by.get(_key(value))

    def _is_returned(self, value: Any) -> bool:
        if isinstance(value, bool):
            return False
        made: dict[str | None, dict[str, Any]] = {}
        passed: list[Given] = []
        cleared, stands_in = 0, sought(value)
        for message, source in zip(self._messages, self._sources, strict=False):
            if isinstance(message, AIMessage):
                made.update((call["id"], call["args"]) for call in message.tool_calls)
                passed += self._lasting(message)
            elif source.vouches and stands_in(source.text) and isinstance(message, ToolMessage):
                self._echoed_by.setdefault(_key(value), message.name or "a tool")
                new, cleared = [*passed[cleared:], *self._removed], len(passed)
                if any(self._own(given).carries(value) for given in carrying(value, new)):
                    return False  # any later result may be reading it back too
                if message.tool_call_id in made and not self._is_echo(value, made[message.tool_call_id]):
                    return all(map(self._was_said, pieces_of(value, [*passed, *self._removed])))
        return False

    def _is_echo(self, value: Any, args: dict[str, Any]) -> bool:
        given = Given(_passed(args))
        own = self._own(given)
        if value in given.values or own.carries(value) or own.builds(value):
            return True
        return own.has_room_for(value) and self.seen_in(value) is not None

    def _own(self, given: Given) -> Given:
        """To look up "Bob Smith" and get bob.smith is no echo if the user typed the name."""
        return Given(value for value in given.values if not self._was_said(value))

    def _was_said(self, value: Any) -> bool:
        if self.ambiguous_in(value):
            return False
        if not isinstance(value, str):
            return self.is_typed(value)
        return any(source.folded.holds(value.casefold()) for source in self._typed)

    def _lasting(self, reply: AIMessage) -> Iterator[Given]:
        """What a reply passed to writes and trusted tools, either of which may keep it for a later result."""
        each = _given.get(reply) or _given.put(reply, [Given(_passed(call["args"])) for call in reply.tool_calls])
        for call, given in zip(reply.tool_calls, each, strict=False):
            tool = self._context.gate.tools.get(call["name"])
            if not tool or tool.risk != "read" or trust_in(tool) == "trusted":
                yield given

    @cached_property
    def _removed(self) -> list[Given]:
        """The same for calls whose messages have been taken out of the thread."""
        present = self._context.ids_in_thread()
        found = self._context.store.calls.lasting(self._context.thread, self._context.conversation)
        return [Given(_passed(json.loads(args))) for id, args in found if id not in present]

    @cached_property
    def _edited(self) -> set[str]:
        typed: set[str] = set()
        for approval in self._context.store.approvals.edited(self._context.thread, self._context.root):
            # What the person left standing is still the model's.
            typed |= set(map(_key, leaves(approval.final))) - set(map(_key, leaves(approval.args)))
        return typed


def _passed(args: dict[str, Any]) -> Iterator[Any]:
    """Without the names of the arguments, which the model did not choose."""
    return leaves(list(args.values()))


def _as_phrase(text: str) -> str:
    return text.casefold().replace(", ", " ")


def _searchable(message: AnyMessage) -> tuple[str, Text]:
    """Its text without case, and for whole values. Reading the numbers in it takes long, so that is done once."""
    known = _whole.get(message)
    if not known or known[0] is not message.content:
        text = str(message.text)
        known = _whole.put(message, (message.content, text.casefold(), Text(text.replace("\\n", " "))))
    return known[1:]


def _key(value: Any) -> str:
    return json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value)
