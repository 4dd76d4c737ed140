"""Which of a thread's messages hold an outsider's text, and which can vouch for a value."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal

from langchain_core.messages import AIMessage, AnyMessage, ToolMessage

from handrail.base.memo import Memo
from handrail.base.text import clip
from handrail.graph.hostile.occurrence import Text
from handrail.graph.hostile.values import leaves
from handrail.graph.node import Visit
from handrail.store.calls import Trust
from handrail.store.messages import notes_on, origin_of
from handrail.tools.core import AnyTool


@dataclass(frozen=True)
class Source:
    """What one message means for a waiver."""

    untrusted: str | None = None
    """What it is called, if an outsider may have written some of it."""
    vouches: Literal["typed", "result"] | None = None
    body: str = ""
    """The part that vouches."""

    @cached_property
    def text(self) -> Text:
        """In a result that is JSON, values stand without their escapes."""
        if self.vouches == "result" and self.body.startswith(("{", "[")):
            try:
                found = leaves(json.loads(self.body, parse_float=Decimal))
                # Some truth value is in most results, and says nothing about the one that a call holds.
                return Text("\n|\n".join(str(leaf) for leaf in found if not isinstance(leaf, bool)))
            except (ValueError, RecursionError):
                pass
        return Text(self.body)

    @cached_property
    def folded(self) -> Text:
        return Text(self.body.casefold())


_sources: Memo[tuple[object, Source]] = Memo()


def trust_in(tool: AnyTool | None) -> Trust:
    return "untrusted" if tool is None else "neutral" if tool.neutral else "trusted" if tool.trusted else "untrusted"


def sources(messages: Sequence[AnyMessage], tools: Mapping[str, AnyTool]) -> Iterator[tuple[AnyMessage, Source]]:
    called: dict[str | None, str] = {}
    for message in messages:
        if isinstance(message, AIMessage) and not notes_on(message):
            called.update((call["id"], call["name"]) for call in message.tool_calls)
        if isinstance(message, ToolMessage) and not notes_on(message):
            name = called.get(message.tool_call_id, "")
            yield message, _brought_in(message, name, trust_in(tools.get(name)))
            continue
        known = _sources.get(message)
        if not known or known[0] is not message.content:  # a parent graph may change a message in place
            known = _sources.put(message, (message.content, _source(message)))
        yield message, known[1]


def read_before(visit: Visit, call: str) -> Sequence[AnyMessage]:
    """What the model had read when it made a call. The results of the same reply came too late to sway it."""
    messages = visit.state["messages"]
    for index in reversed(range(len(messages))):
        if isinstance(reply := messages[index], AIMessage):
            return messages[:index] if any(made["id"] == call for made in reply.tool_calls) else messages
    return messages


def exposure(visit: Visit, messages: Sequence[AnyMessage]) -> str | None:
    """The first untrusted text that the thread has held. It goes on record, since messages can be removed."""
    marks = visit.kit.store.marks
    if known := marks.find(visit.thread, conversation(visit), "untrusted"):
        return known
    first = next((source.untrusted for _, source in sources(messages, visit.kit.tools) if source.untrusted), None)
    if first:
        marks.add(visit.thread, visit.turn["root"], "untrusted", first)
    return first


def note_exposure(visit: Visit) -> dict[str, Any]:
    """Notes for a reply. They go with it into a history that a client keeps, where no thread leads to our record."""
    messages = visit.state["messages"]
    if visit.turn["steps"]:  # what came before this turn's latest reply has been looked at
        messages = messages[next((i for i in reversed(range(len(messages))) if messages[i].type == "ai"), 0) :]
    first = exposure(visit, messages)
    return {"after": first} if first else {}


def conversation(visit: Visit) -> str | None:
    """None in a subgraph, which only knows a conversation by a first message that its parent can remove."""
    return None if visit.nested else visit.turn["root"]


def _source(message: AnyMessage) -> Source:
    notes, origin = notes_on(message), origin_of(message)
    if isinstance(message, ToolMessage):
        start, end = notes.get("vouches", (0, 0))
        untrusted = notes.get("untrusted") or _has_attachment(message)
        name = f"the result of {clip(message.name or 'a tool', 64)}"
        return Source(name if untrusted else None, "result" if end else None, message.text[start:end])
    if message.type == "ai":
        foreign = not notes and message.text.strip()
        return Source("a reply that was written elsewhere" if foreign else notes.get("after"))
    if origin == "piped":
        return Source("piped text")
    # LangChain's summaries, and the reports of other agents, come in the user's role.
    if message.additional_kwargs.get("lc_source") or (message.type == "human" and message.name):
        return Source("a message that a program wrote")
    if origin == "handrail" or message.type == "system":
        return Source()
    if message.type != "human":
        return Source("a message of unknown origin")
    return Source("an attachment" if _has_attachment(message) else None, "typed", "\n|\n".join(_texts(message)))


def _brought_in(message: ToolMessage, tool: str, trust: Trust) -> Source:
    """A result without our notes is judged by the name in its call."""
    if trust == "untrusted" or _has_attachment(message):
        return Source(f"the result of {clip(tool or message.name or 'a tool', 64)}")
    failed = message.status == "error" or message.text.startswith("Error")
    return Source() if failed or trust == "neutral" else Source(None, "result", str(message.text))


def _texts(message: AnyMessage) -> list[str]:
    blocks = [message.content] if isinstance(message.content, str) else message.content
    return [b if isinstance(b, str) else str(b.get("text")) for b in blocks if isinstance(b, str) or _is_text(b)]


def _has_attachment(message: AnyMessage) -> bool:
    return not isinstance(message.content, str) and len(_texts(message)) < len(message.content)


def _is_text(block: Mapping[str, Any]) -> bool:
    return block.get("type") == "text" and "source_type" not in block
