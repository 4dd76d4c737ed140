"""Which waiver covers a write, and whether it holds in a thread with untrusted text."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from handrail.base.text import to_json
from handrail.gate.context import GateContext
from handrail.gate.policy.permissions import Permission, Remembered, items_of
from handrail.gate.policy.risk import Question
from handrail.gate.taint.exposure import exposure
from handrail.gate.taint.provenance import Provenance
from handrail.gate.taint.sources import result_of_tool
from handrail.gate.taint.values import chosen_values, leaves
from handrail.store.calls import CallRecord
from handrail.store.permissions import Grant
from handrail.tools.definition.tool import AnyTool

_MAX_VALUES_IN_REASON = 10
_MAX_QUOTED_LENGTH = 500
"""Characters of a value that a reason quotes. A longer one is left to the preview, and never shown in part."""


class Waivers:
    def __init__(self, context: GateContext, tool: AnyTool, call: CallRecord) -> None:
        self._context, self._tool, self._call = context, tool, call
        gate = context.gate
        granted = gate.store.permissions.matching(gate.name, context.user, context.thread, tool.name, tool.source)
        self.permissions = [
            ("allow", permission) for permission in gate.toolset.allow if permission.tool == tool.name
        ] + [(grant.waiver, _as_permission(grant)) for grant in granted if grant.shape in (None, tool.shape)]

    def covering(self) -> str | None:
        """Name the first permission that covers the call, as the record does."""
        return next((name for name, one in self.permissions if one.covers(self._tool, self._call.args)), None)

    def objection(self) -> Question | None:
        """Return the question to ask although a waiver covers the call, or None if the waiver holds."""
        context = self._context
        if context.store.marks.find(context.thread, context.conversation, "deleted"):
            return Question("This thread's record was deleted, so the call may have run before. No waiver holds.")
        if not (untrusted := exposure(context)):
            return None
        provenance = Provenance(context)
        unverified = ((name, value) for name, value in self._unnamed() if not provenance.is_vouched(value, name))
        if not (sentences := describe_origins(provenance, unverified)):
            return None
        sentences.append(f"{may_be_misled(untrusted)} Check that this is wanted.")
        hints = [
            f"If no outsider can put text into what {tool.name} returns, declare it with trusted=True."
            for tool in context.gate.tools.values()
            if tool.risk != "read" and untrusted == result_of_tool(tool.name)
        ]
        if not self._tool.targets:
            hints.append(f"{self._tool.name} declares no targets, so every argument is checked.")
        return Question(" ".join([*sentences, *(["For the developer:", *hints] if hints else ())]), offers_always=True)

    def _unnamed(self) -> Iterator[tuple[str, Any]]:
        """Yield each target value that no permission names, with its argument's name."""
        permissions, tool = [permission for _, permission in self.permissions], self._tool
        schema = tool.arguments.schema
        for name, value in self._call.args.items():
            if (name in tool.targets or not tool.targets) and not _names(permissions, tool, name, value):
                done = set(map(to_json, leaves([i for i in items_of(value) if _names(permissions, tool, name, i)])))
                if name not in schema.get("properties", ()):
                    yield name, name
                for part in chosen_values(schema, name, value):
                    if to_json(part) not in done:
                        done.add(to_json(part))
                        yield name, part


def _as_permission(grant: Grant) -> Permission:
    return (Remembered if grant.approval else Permission)(grant.tool, **grant.targets)


def _names(permissions: Sequence[Permission], tool: AnyTool, name: str, value: Any) -> bool:
    return any(permission.names(tool, name, value) for permission in permissions)


def may_be_misled(untrusted: str) -> str:
    """Return the sentence that tells a person why untrusted text matters."""
    return f"The agent has read text that someone else may have written to mislead it ({untrusted})."


def describe_origins(provenance: Provenance, values: Iterable[tuple[str, Any]]) -> list[str]:
    """Return a sentence on where each of the first few values came from. Each comes with its argument's name."""
    rest = iter(values)
    sentences = [_describe_origin(provenance, *pair) for pair in islice(rest, _MAX_VALUES_IN_REASON)]
    return [*sentences, "The preview has more such values."] if next(rest, None) else sentences


def _describe_origin(provenance: Provenance, name: str, value: Any) -> str:
    shown = to_json(value)
    if len(shown) > _MAX_QUOTED_LENGTH:
        shown = f"a text of {len(str(value)):,} characters"
    elif _mixes_scripts(shown):
        shown += f" (spelt {ascii(value)[1:-1]})"
    if not provenance.is_typed(value):
        origin = f"comes from {provenance.seen_in(value) or 'the model'}, not from the user"
    elif mentioned := provenance.ambiguous_in(value, name):
        origin = f"may come from {mentioned}: the user wrote it too, but perhaps with another meaning"
    else:
        origin = "comes from the user"
    echo = f" {echoed} may only have repeated it." if (echoed := provenance.echoed_by(value)) else ""
    return f"The value of {to_json(name)}, {shown}, {origin}.{echo}"


def _mixes_scripts(text: str) -> bool:
    """Whether one word mixes Latin with another script, as when a Cyrillic letter poses as a Latin one."""
    scripts = {unicodedata.name(character, "").partition(" ")[0] for character in text if character.isalpha()}
    return "LATIN" in scripts and len(scripts) > 1 and " " not in text
