"""A run as a list of what happened, in order."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from langchain_core.messages import AIMessage, AnyMessage

from handrail.base.images import images_in
from handrail.base.notes import is_request, origin_of
from handrail.base.text import call_line, revealed, to_json
from handrail.run_data import Call, RunData, Step, Usage, calls_by_origin
from handrail.store.approvals import Approval
from handrail.store.history import History, Stop
from handrail.views.changes import CHANGED, summary

Tone = Literal["plain", "model", "good", "open", "bad"]
_TONES: dict[str, Tone] = {
    **dict.fromkeys(("done", "approved", "answered", "happened"), "good"),
    **dict.fromkeys(("waiting", "open", "unknown", "running", "ready"), "open"),
    **dict.fromkeys(("error", "invalid", "rejected", "failed", "limit"), "bad"),
}
_SPEAKERS = {"user": "User", "piped": "Untrusted input", "handrail": "Feedback to the model"}
_FAILED = ("error", "invalid")


@dataclass(frozen=True)
class Line:
    """One line of an item. `label` is Handrail's own wording, and `text` may be untrusted."""

    label: str
    text: str = ""
    tone: Tone = "plain"


@dataclass(frozen=True)
class Item:
    title: str
    tone: Tone
    facts: list[str] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    seconds: float | None = None
    nested: bool = False
    """Whether it is indented, as a call is below the reply that made it."""


def timeline(run: RunData, history: History | None = None) -> list[Item]:
    """List what happened since the user's latest message, or with its `history` in the whole thread."""
    first, history = 0 if history else latest_request_index(run.messages), history or History()
    calls, steps = calls_by_origin(run.calls), {step.position: step for step in run.steps}
    images = {m.tool_call_id: _images(m) for m in run.messages if m.type == "tool"}
    items, retrying, stops = [], False, stops_before(run.messages, history)
    for position in range(first, len(run.messages)):
        message = run.messages[position]
        if stop := stops.get(position):
            lines = [Line("", stop.error)]
            items.append(Item(stop.status.capitalize(), _TONES.get(stop.status, "plain"), [when(stop.time)], lines))
        if isinstance(message, AIMessage):
            made = [each for call in message.tool_calls for each in calls.pop(str(call["id"]), ())]
            items.append(_reply(message, steps.get(position), retrying))
            items += [_call(call, images.get(call.id, []), history) for call in made]
            retrying = any(call.status in _FAILED and not call.parent for call in made)
        elif message.type != "tool":
            retrying = origin_of(message) == "handrail"
            title = "System" if message.type == "system" else _SPEAKERS.get(origin_of(message), "User")
            items.append(Item(title, "bad" if retrying else "plain", _images(message), _text_lines(message)))
    items += [_call(call, [], history) for group in calls.values() for call in group]  # of a hosted thread
    return [*items, _end(run, history)]


def stops_before(messages: list[AnyMessage], history: History) -> dict[int, Stop]:
    """Map the index of each request that follows a turn without an answer to why that turn stopped."""
    found, stop = {}, None
    for position, message in enumerate(messages):
        if stop and is_request(message):
            found[position], stop = stop, None
        stop = history.stops.get(message.id, stop)
    return found


def when(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds).astimezone():%Y-%m-%d %H:%M:%S %Z}"


def latest_request_index(messages: list[AnyMessage]) -> int:
    """Return where the latest request begins. It may be several messages, such as a question and piped text."""
    start = next((index for index in reversed(range(len(messages))) if is_request(messages[index])), 0)
    while start and is_request(messages[start - 1]):
        start -= 1
    return start


def _reply(message: AIMessage, step: Step | None, retrying: bool) -> Item:
    facts = [_count(len(message.tool_calls), "call")] if message.tool_calls else []
    facts += _tokens(step.usage) if step else []
    facts += ["history shortened"] if step and step.shortened else []
    lines = _text_lines(message) or ([] if message.tool_calls else [Line("The reply was empty.")])
    return Item("Model, retry" if retrying else "Model", "model", facts, lines, step.seconds if step else None)


def _call(call: Call, images: list[str], history: History) -> Item:
    proposed = call.approvals[0].args if call.approvals else call.args
    lines = [Line("", call_line(call.tool, proposed)), *(Line("Repaired", repair) for repair in call.repairs)]
    lines += [Line("Ran unasked, under", waiver_of(call, history), "open")] if call.waiver else []
    for approval in call.approvals:
        lines += [Line("Asked", approval.reason, "open"), *decision_lines(approval)]
        lines += [Line("Always", always_of(approval), "open")] if approval.id in history.always else []
    lines += [Line("Result", call.result)] if call.result else []
    facts = [*([] if call.status == "invalid" else [call.risk]), *images]
    tone = "open" if call.status == "approved" else _TONES.get(call.status, "plain")
    return Item(f"Call: {call.status.replace('_', ' ')}", tone, facts, lines, call.seconds, nested=True)


def waiver_of(call: Call, history: History) -> str:
    """Name what let a call run unasked. A standing permission says who gave it, and when."""
    if not (grant := history.grants.get(str(call.waiver))):
        return str(call.waiver)
    return f"{call.waiver}, given{f' by {revealed(grant.by)},' if grant.by else ''} {when(grant.granted)}"


def always_of(approval: Approval) -> str:
    """Say who answered "always", when, and for what."""
    values = " and ".join(f"{name} is one of {to_json(allowed)}" for name, allowed in (approval.always or {}).items())
    who = f"by {approval.by}, " if approval.by else ""
    covered = f"later {approval.tool} calls{f' whose {values}' if values else ''}"
    return revealed(f"{who}{when(approval.decided or approval.asked)}: {covered} run unasked")


def decision_lines(approval: Approval) -> Iterator[Line]:
    """Say who has said yes, and then how it was decided or what is still needed."""
    if approval.needed > 1:
        for name, time in approval.approved_by.items():
            yield Line("Yes from", f"{revealed(name)}, {when(time)}", "good")
    if approval.decided is None:
        if approval.role and not approval.needs_answer:
            missing = approval.needed - len(approval.approved_by)
            yield Line(
                "Still needed", f"{missing} of {_count(approval.needed, 'approval')} from {approval.role}", "open"
            )
        return
    words = {"happened": "Settled as done", "not_happened": "Settled as not done"}
    word = words.get(approval.status, approval.status.capitalize())
    word = "Edited and approved" if approval.final is not None else word
    by = f"by {approval.decided_by}, " if approval.by else ""
    waited = duration(max(approval.decided - approval.asked, 0))
    yield Line(word, f"{by}{when(approval.decided)}, after {waited}", _TONES.get(approval.status, "plain"))
    if approval.final is not None:
        yield Line("Changed to", call_line(approval.tool, approval.final))


def _end(run: RunData, history: History) -> Item:
    requests = _count(run.usage.requests, "request") if run.messages else "its messages are kept where it runs"
    facts = [when(history.thread.updated)] if history.thread else []
    facts += [requests, _count(len(run.calls), "call"), *_tokens(run.usage)]
    lines = [Line("", run.error)] if run.error else []
    lines += [Line(label, call, "good" if label == CHANGED else "plain") for label, call in summary(run)]
    return Item(run.status.capitalize(), _TONES.get(run.status, "plain"), facts, lines)


def duration(seconds: float) -> str:
    for unit, size in (("d", 86_400), ("h", 3_600), ("min", 60), ("s", 1)):
        if seconds >= size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds * 1000:.0f} ms" if seconds >= 0.001 else "under 1 ms"


def _text_lines(message: AnyMessage) -> list[Line]:
    return [Line("", text)] if (text := message.text.strip()) else []


def _images(message: AnyMessage) -> list[str]:
    return [_count(count, "image")] if (count := len(images_in(message.content))) else []


def _tokens(usage: Usage) -> list[str]:
    cached = f" ({usage.cached_tokens:,} cached)" if usage.cached_tokens else ""
    return [f"{usage.input_tokens:,} tokens in{cached}, {usage.output_tokens:,} out"] if usage.total_tokens else []


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
