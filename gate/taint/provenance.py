"""Where a value came from: the user, a trusted tool, an outsider's text, or the model alone."""

import json
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, ToolMessage

from handrail.base.memo import Memo
from handrail.gate.context import GateContext
from handrail.gate.taint.echoes import MIN_DISTINCTIVE_LENGTH, PassedValues, containing, pieces_of
from handrail.gate.taint.history import history_index
from handrail.gate.taint.occurrence import UNSPACED, Text
from handrail.gate.taint.sources import trust_in
from handrail.gate.taint.values import leaves, matcher_for

_NUMBER = re.compile(r"[-+]?([0-9]+(?:[.,][0-9]+)?)\.?")
_passed_by_reply: Memo[list[PassedValues]] = Memo()
_searchable_texts: Memo[tuple[object, str, Text]] = Memo()


class Provenance:
    """Traces the values of one call to the messages that the model had read."""

    def __init__(self, context: GateContext) -> None:
        self._context, messages = context, context.history
        self._messages, history = messages, history_index(messages, context.gate.tools)
        self._sources, self._typed = history.sources, history.typed(len(messages))
        self._echoed_by: dict[str, str] = {}

    def is_typed(self, value: Any) -> bool:
        """Whether a person typed the value, in a message or as a new value in an edit."""
        occurs_in = matcher_for(value)
        return any(occurs_in(source.text) for source in self._typed) or self.is_edited(value)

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
        return any(phrase in text if unspaced else Text(text).contains(phrase) for text in texts)

    def is_vouched(self, value: Any, argument: str) -> bool:
        """Whether the value came from the user or a trusted tool, so that a waiver may cover it."""
        if self.is_typed(value) and not self.ambiguous_in(value, argument):
            return True
        return self.is_edited(value) or self._is_returned(value)

    def ambiguous_in(self, value: Any, argument: str | None = None) -> str | None:
        """If the value is a short number, the name of the first untrusted text that mentions it.

        The user may have typed the same number as a day, an hour or an amount, so typing it proves nothing.
        None if the model had already passed it as `argument` by then, since it took that meaning from the user.
        """
        number = _NUMBER.fullmatch(_key(value).strip('"'))
        if not number or sum(map(str.isdigit, number[1])) >= MIN_DISTINCTIVE_LENGTH:
            return None
        digits = re.compile(rf"(?<![0-9])0*{re.escape(number[1].lstrip('0') or '0')}(?![0-9])")
        occurs_in = matcher_for(value)
        for message, source in zip(self._messages, self._sources, strict=False):
            if isinstance(message, AIMessage):
                passed = (leaf for call in message.tool_calls for leaf in leaves(call["args"].get(argument or "")))
                if any(_key(leaf).strip('"') == number[0] for leaf in passed):
                    return None
            elif source.untrusted:
                folded, text = _searchable(message)
                if digits.search(folded) or occurs_in(text):
                    return source.untrusted
        return None

    def seen_in(self, value: Any) -> str | None:
        """Name the first untrusted text that holds the value: a short one whole, a long one in any case or word."""
        long, occurs_in = (
            isinstance(value, str) and len(value) >= MIN_DISTINCTIVE_LENGTH and value.casefold(),
            matcher_for(value),
        )
        for message, source in zip(self._messages, self._sources, strict=False):
            if source.untrusted and message.type != "ai" and not isinstance(value, bool):
                folded, text = _searchable(message)
                if long in folded if long else occurs_in(text):
                    return source.untrusted
        return None

    def echoed_by(self, value: Any) -> str | None:
        """Name the trusted tool whose result `is_vouched` ignored as a possible echo."""
        return self._echoed_by.get(_key(value))

    def _is_returned(self, value: Any) -> bool:
        if isinstance(value, bool):
            return False
        made: dict[str | None, dict[str, Any]] = {}
        passed: list[PassedValues] = []
        cleared, occurs_in = 0, matcher_for(value)
        for message, source in zip(self._messages, self._sources, strict=False):
            if isinstance(message, AIMessage):
                made.update((call["id"], call["args"]) for call in message.tool_calls)
                passed += self._passed_to_stateful_tools(message)
            elif source.vouches and occurs_in(source.text) and isinstance(message, ToolMessage):
                self._echoed_by.setdefault(_key(value), message.name or "a tool")
                new, cleared = [*passed[cleared:], *self._passed_in_removed_calls], len(passed)
                if any(self._not_typed(given).contains(value) for given in containing(value, new)):
                    return False  # any later result may be reading it back too
                if message.tool_call_id in made and not self._is_echo(value, made[message.tool_call_id]):
                    return all(map(self._user_typed, pieces_of(value, [*passed, *self._passed_in_removed_calls])))
        return False

    def _is_echo(self, value: Any, args: dict[str, Any]) -> bool:
        given = PassedValues(_argument_values(args))
        own = self._not_typed(given)
        if value in given.values or own.contains(value) or own.can_build(value):
            return True
        return own.has_room_for(value) and self.seen_in(value) is not None

    def _not_typed(self, given: PassedValues) -> PassedValues:
        """Drop the values that the user typed. Looking up their "Bob Smith" and getting bob.smith is no echo."""
        return PassedValues(value for value in given.values if not self._user_typed(value))

    def _user_typed(self, value: Any) -> bool:
        if self.ambiguous_in(value):
            return False
        if not isinstance(value, str):
            return self.is_typed(value)
        return any(source.folded.contains(value.casefold()) for source in self._typed)

    def _passed_to_stateful_tools(self, reply: AIMessage) -> Iterator[PassedValues]:
        """Yield what a reply passed to writes and trusted tools, which may store it and return it later."""
        each = _passed_by_reply.get(reply) or _passed_by_reply.put(
            reply, [PassedValues(_argument_values(call["args"])) for call in reply.tool_calls]
        )
        for call, given in zip(reply.tool_calls, each, strict=False):
            tool = self._context.gate.tools.get(call["name"])
            if not tool or tool.risk != "read" or trust_in(tool) == "trusted":
                yield given

    @cached_property
    def _passed_in_removed_calls(self) -> list[PassedValues]:
        """What was passed to such tools in calls whose messages have been removed from the thread."""
        present = self._context.ids_in_thread()
        found = self._context.store.calls.stateful_arguments(self._context.thread, self._context.conversation)
        return [PassedValues(_argument_values(json.loads(args))) for id, args in found if id not in present]

    @cached_property
    def _edited(self) -> set[str]:
        typed: set[str] = set()
        for approval in self._context.store.approvals.edited(self._context.thread, self._context.root):
            # What the person left standing is still the model's.
            typed |= set(map(_key, leaves(approval.final))) - set(map(_key, leaves(approval.args)))
        return typed


def _argument_values(args: dict[str, Any]) -> Iterator[Any]:
    """Yield the values in the arguments, without their names, which the model did not choose."""
    return leaves(list(args.values()))


def _as_phrase(text: str) -> str:
    return text.casefold().replace(", ", " ")


def _searchable(message: AnyMessage) -> tuple[str, Text]:
    """Return a message's case-folded text and its `Text`. They are cached, since parsing numbers is slow."""
    known = _searchable_texts.get(message)
    if not known or known[0] is not message.content:
        text = str(message.text)
        known = _searchable_texts.put(message, (message.content, text.casefold(), Text(text.replace("\\n", " "))))
    return known[1:]


def _key(value: Any) -> str:
    return json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value)
