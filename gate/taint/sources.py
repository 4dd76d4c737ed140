"""Classifies a message: whether it holds untrusted text or private data, and which part can vouch for a value."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal

from langchain_core.messages import AIMessage, AnyMessage, ToolMessage

from handrail.base.memo import Memo
from handrail.base.notes import notes_on, origin_of
from handrail.base.text import clip
from handrail.gate.taint.occurrence import Text, TypedText
from handrail.gate.taint.values import leaves
from handrail.prompts import render
from handrail.store.calls import Trust
from handrail.tools.definition.tool import AnyTool

Exposure = Literal["untrusted", "private"]
EXPOSURES: tuple[Exposure, ...] = ("untrusted", "private")


@dataclass(frozen=True)
class Source:
    untrusted: str | None = None
    """The message's name in a reason, if an outsider may have written some of it."""
    vouches: Literal["typed", "result"] | None = None
    body: str = ""
    """The text whose values count as the user's own (`typed`) or a trusted tool's (`result`)."""
    private: str | None = None
    """The message's name in a reason, if it may hold data that must not leave without approval."""
    public: str = ""
    """The text of a public result, whose addresses may be opened."""

    @cached_property
    def text(self) -> Text:
        return Text(_unescaped(self.body)) if self.vouches == "result" else TypedText(self.body)

    @cached_property
    def folded(self) -> Text:
        return Text(self.body.casefold())


_sources: Memo[tuple[object, AnyTool | None, Source]] = Memo()


def result_of_tool(name: str | None) -> str:
    """Return what a reason calls a tool's result."""
    return f"the result of {clip(name or 'a tool', 64)}"


def trust_in(tool: AnyTool | None) -> Trust:
    return "untrusted" if tool is None else "neutral" if tool.neutral else "trusted" if tool.trusted else "untrusted"


class SourceReader:
    """Classifies the messages of a history, which have to be read in order."""

    def __init__(self, tools: Mapping[str, AnyTool]) -> None:
        self._tools = tools
        self._called: dict[str | None, str] = {}

    def read(self, message: AnyMessage) -> Source:
        notes = notes_on(message)
        if isinstance(message, AIMessage) and "origin" not in notes:
            self._called.update((call["id"], call["name"]) for call in message.tool_calls)
        if isinstance(message, ToolMessage) and not notes:
            name = self._called.get(message.tool_call_id, "")
            tool = self._tools.get(name)
            return _with_privacy(_foreign_result(message, name, trust_in(tool)), message, name, tool)
        tool = self._tools.get(message.name or "") if isinstance(message, ToolMessage) else None
        known = _sources.get(message)
        # A parent graph may change a message in place.
        if not known or known[0] is not message.content or known[1] is not tool:
            source = _classify(message)
            if isinstance(message, ToolMessage) and (origin_of(message) == "tool" or source.untrusted):
                source = _with_privacy(source, message, "", tool)
            known = _sources.put(message, (message.content, tool, source))
        return known[2]


def _with_privacy(source: Source, message: ToolMessage, name: str, tool: AnyTool | None) -> Source:
    """A result is private unless its tool says otherwise. An error may quote the model, so it offers no address."""
    text = str(message.text)
    if (tool and tool.neutral) or text == render("results/nothing"):
        return source
    if tool and tool.public and not notes_on(message).get("private"):
        return source if _failed(message) else replace(source, public=_unescaped(text))
    return replace(source, private=result_of_tool(name or message.name))


def _unescaped(result: str) -> str:
    """Return the unescaped values of a JSON result, or any other result as it is."""
    if result.startswith(("{", "[")):
        try:
            found = leaves(json.loads(result, parse_float=Decimal))
            # Some truth value is in most results, and says nothing about the one that a call holds.
            return "\n|\n".join(str(leaf) for leaf in found if not isinstance(leaf, bool))
        except ValueError, RecursionError:
            pass
    return result


def _failed(message: ToolMessage) -> bool:
    return message.status == "error" or message.text.startswith("Error")


def _external(name: str) -> Source:
    """Classify text of unknown content as both untrusted and private, like a file that a tool has read."""
    return Source(name, private=name)


def _classify(message: AnyMessage) -> Source:
    notes, origin = notes_on(message), origin_of(message)
    if isinstance(message, ToolMessage):
        start, end = notes.get("vouches", (0, 0))
        untrusted = notes.get("untrusted") or _has_attachment(message)
        name = result_of_tool(message.name)
        return Source(name if untrusted else None, "result" if end else None, message.text[start:end])
    if message.type == "ai":
        if "origin" not in notes and message.text.strip():
            return _external("a reply that was written elsewhere")
        return Source(notes.get("after"), private=notes.get("after_private"))
    if origin == "piped":
        return _external("piped text")
    # LangChain's summaries, and the reports of other agents, come in the user's role.
    if message.additional_kwargs.get("lc_source") or (message.type == "human" and message.name):
        return _external("a message that a program wrote")
    if origin in ("handrail", "delegated") or message.type == "system":
        return Source()
    if message.type != "human":
        return _external("a message of unknown origin")
    attached = "an attachment" if _has_attachment(message) else None
    return Source(attached, "typed", "\n|\n".join(_texts(message)), attached)


def _foreign_result(message: ToolMessage, tool: str, trust: Trust) -> Source:
    """Classify a result without Handrail's notes by the tool that its call names."""
    if trust == "untrusted" or _has_attachment(message):
        return Source(result_of_tool(tool or message.name))
    return Source() if _failed(message) or trust == "neutral" else Source(None, "result", str(message.text))


def _texts(message: AnyMessage) -> list[str]:
    blocks = [message.content] if isinstance(message.content, str) else message.content
    return [b if isinstance(b, str) else str(b.get("text")) for b in blocks if isinstance(b, str) or _is_text(b)]


def _has_attachment(message: AnyMessage) -> bool:
    return not isinstance(message.content, str) and len(_texts(message)) < len(message.content)


def _is_text(block: Mapping[str, Any]) -> bool:
    return block.get("type") == "text" and "source_type" not in block
