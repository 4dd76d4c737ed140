"""Decides when an outbound read asks. It can leak data, and untrusted text may have told the model to make it."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from urllib.parse import unquote

from handrail.base.urls import Url, parsed
from handrail.gate.context import GateContext
from handrail.gate.policy.permissions import Permission
from handrail.gate.policy.risk import Question
from handrail.gate.policy.waivers import describe_origins, may_be_misled
from handrail.gate.taint.addresses import Addresses
from handrail.gate.taint.exposure import exposure
from handrail.gate.taint.provenance import Provenance
from handrail.gate.taint.values import chosen_values
from handrail.store.calls import CallRecord
from handrail.tools.definition.tool import AnyTool

_REJECTED = "A call was rejected in this turn, so no permission holds."


def outbound_verdict(
    context: GateContext,
    tool: AnyTool,
    call: CallRecord,
    permissions: Sequence[tuple[str, Permission]],
    *,
    rejected: bool,
) -> Question | str | None:
    """Return the question; or the name of the permission that lets the read run; or None if it needs none."""
    if not (untrusted := exposure(context)):
        return None
    private = exposure(context, "private")
    misled = may_be_misled(untrusted) + (f" It has also read private data ({private})." if private else "")
    read = _Read(context, tool, call)
    covering = [(name, permission) for name, permission in permissions if permission.covers(tool, call.args)]
    if tool.outbound == "query":
        if not private or read.sends_only_typed():
            return None
        if covering and not rejected:
            return covering[0][0]
        sentences = [
            *describe_origins(read.provenance, read.values()),
            f"{misled} This call sends data to an outside service, so check that it gives nothing away.",
        ]
        return Question(" ".join(sentences + [_REJECTED] * bool(covering)), offers_always=not rejected)

    unverified = [(name, value) for name, value in read.values() if not read.is_safe_address(value, bool(private))]
    if not unverified:
        return None
    urls = [parsed(value) for _, value in unverified]
    forwards = any(url and _embeds_url(url) for url in urls)
    naming = [name for name, one in covering if all(one.names(tool, *pair) for pair in unverified)]
    if naming and not rejected and not forwards:
        return naming[0]
    notes = [
        *describe_origins(read.provenance, unverified),
        any(url and read.extends_known(url) for url in urls) and "It adds to an address from this conversation.",
        any(url and read.may_be_local_name(url) for url in urls) and "The user may have meant a file of that name.",
        f"{misled} An address can carry data to its site, so check that this one gives nothing away.",
        naming and rejected and _REJECTED,
        naming
        and forwards
        and "It holds a second address, to which the host might pass it on, so no permission holds.",
        covering and not naming and f"A permission for {tool.name} has to name the host.",
    ]
    repeatable = all(urls) and not rejected and not forwards
    return Question(" ".join(note for note in notes if isinstance(note, str)), offers_always=repeatable)


class _Read:
    def __init__(self, context: GateContext, tool: AnyTool, call: CallRecord) -> None:
        self._context, self._tool, self._call = context, tool, call

    def values(self) -> Iterator[tuple[str, object]]:
        """Yield each value that leaves the machine, with its argument's name."""
        for name, value in self._call.args.items():
            if name in self._tool.targets or not self._tool.targets:
                yield from ((name, part) for part in chosen_values(self._tool.arguments.schema, name, value))

    def sends_only_typed(self) -> bool:
        """Whether the user typed every target, and the other arguments are options too small to carry text."""
        tool = self._tool
        fields = tool.arguments.schema.get("properties", {})
        return bool(tool.targets) and all(
            self.provenance.is_typed_phrase(part)
            for name, value in self._call.args.items()
            for part in chosen_values(tool.arguments.schema, name, value)
            if name in tool.targets or not _is_option(value, fields.get(name))
        )

    def is_safe_address(self, value: object, private: bool) -> bool:
        url = parsed(value)
        if url and self._addresses.is_typed(url) and not (private and self.may_be_local_name(url)):
            return True
        if url and not private and self._addresses.is_returned(url):
            return True
        return self.provenance.is_edited(value) if url else self.provenance.is_typed(value)

    def may_be_local_name(self, url: Url) -> bool:
        return self._addresses.may_be_local_name(url)

    def extends_known(self, url: Url) -> bool:
        plain = url._replace(target=url.target.partition("?")[0], fragment="")
        return plain != url and (self._addresses.is_typed(plain) or self._addresses.is_returned(plain))

    @cached_property
    def _addresses(self) -> Addresses:
        return Addresses(self._context)

    @cached_property
    def provenance(self) -> Provenance:
        return Provenance(self._context)


def _is_option(value: object, schema: object) -> bool:
    """Whether the value is a boolean, an integer of at most two digits, or a member of the schema's enum."""
    return abs(value) < 100 if isinstance(value, int) else isinstance(schema, dict) and value in schema.get("enum", ())


def _embeds_url(url: Url) -> bool:
    """Whether the URL embeds another, as in /redirect?to=https://…, which many trusted hosts follow."""
    target = unquote(unquote(url.target)).replace("\\", "/").lower()
    return any(sign in target for sign in ("//", "http:", "https:"))
