"""Tells a model what its calls have done, and finds the replies that would end its work too early."""

from typing import NamedTuple

from handrail.base.schema.walk import Schema
from handrail.base.text import call_line, clip
from handrail.models.steering.conversation import RETRY_NOTE, Call, Conversation
from handrail.models.steering.schemas import calls_schema
from handrail.models.steering.tools import Tools
from handrail.prompts import render

_KINDS = ("done", "answer", "question", "not found", "failed")
"""A reply names its kind before its text, so that it can be checked against the record and still be streamed."""
_MAX_QUOTED = 400
"""Characters of a request or a call that a reminder repeats. The whole stands earlier in the prompt."""
_LINES = {"succeeded": "steering/succeeded", "failed": "steering/failed", "rejected": "steering/rejected"}


class Correction(NamedTuple):
    """What a model is told about a step that goes back, and the schema of its next step, if that has to be calls."""

    text: str
    schema: Schema | None = None


class Record:
    def __init__(self, tools: Tools, conversation: Conversation) -> None:
        self._tools, self._conversation = tools, conversation
        self._writes = [each for each in conversation.outcomes if each.call.name not in tools.read_only]
        self._has_written = any(each.status == "succeeded" for each in self._writes)
        latest = {each.call.name: each for each in self._writes}
        self._failed = next((each.call for each in latest.values() if each.status == "failed"), None)
        tried = {each.call.name for each in conversation.outcomes}
        self._untried = {name: schema for name, schema in tools.reads.items() if name not in tried}
        self.kinds = [kind for kind in _KINDS if kind != "done" or self._has_written]

    def __str__(self) -> str:
        lines = "\n".join(render(_LINES[each.status], call=_quoted(each.call)) for each in self._writes)
        return render("steering/record", calls=lines) if lines else render("steering/nothing")

    def reminder(self, unused_reads: str) -> str:
        """Return the record and the request. They stand last in a prompt, where a small model heeds them most."""
        request = clip(self._conversation.request, _MAX_QUOTED)
        # A write often reverses the condition that called for it, so that is not checked again.
        text = render("steering/go_on" if self._has_written else "steering/next", record=self, request=request)
        return f"{text}\n{render('steering/untried', tools=unused_reads)}" if self._failed and unused_reads else text

    def held_replies(self) -> dict[str, Correction]:
        """Map each kind of reply that would end the work too early to its correction."""
        if self._failed:  # a model tends to report the corrected call instead of making it
            return dict.fromkeys(_KINDS, Correction(render("steering/unfinished", call=_quoted(self._failed))))
        tools, outcomes, held = self._tools, self._conversation.outcomes, {}
        if all(each.call.name in tools.reads for each in outcomes):
            if len(tools.reads) < len(tools.parameters):
                held["done"] = Correction(render("steering/not_done"))
            can_differ = self._untried or any(schema.get("properties") for schema in tools.reads.values())
            if outcomes and can_differ and not self._conversation.has_retried:
                again = Correction(render("steering/look_again"), calls_schema(tools.reads, RETRY_NOTE))
                is_empty = not any(map(str.isalnum, outcomes[-1].result))
                held |= dict.fromkeys(self.kinds if is_empty else ["not found"], again)
        return held

    def untried_look_up(self, refused: Call) -> Correction | None:
        """Make the model use a read that it has not tried for this request, if it has one. That happens only once."""
        reads = {name: schema for name, schema in self._untried.items() if name != refused.name}
        if not reads or self._conversation.has_retried:
            return None
        text = render("steering/look_before_asking", tools=", ".join(reads))
        return Correction(text, calls_schema(reads, RETRY_NOTE))


def _quoted(call: Call) -> str:
    return clip(call_line(call.name, dict(call.arguments)), _MAX_QUOTED)
