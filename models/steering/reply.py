"""One reply of a steered model: its notes, and then its calls or a streamed answer."""

import json
import re
import threading
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import Any
from uuid import uuid4

from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.utils.json import parse_partial_json

from handrail.base.schema.walk import Schema
from handrail.base.text import call_line, clip, to_json
from handrail.models.steering.checks import Checks
from handrail.models.steering.conversation import RETRY_NOTE, STEP_NOTES, Call, Conversation, Step, merged
from handrail.models.steering.engine import Engine, Turn
from handrail.models.steering.schemas import calls_schema, review_schema, step_schema
from handrail.models.steering.tools import Tools
from handrail.prompts import render

Chunks = Generator[ChatGenerationChunk, None, None]

MAX_TOKENS = 1024
_MAX_OBJECTIONS = 2
_KINDS = ("done", "answer", "question", "not found", "failed")
"""A reply names its kind before its text, so that it can be checked against the record and still be streamed."""
_MAX_QUOTED = 400
"""Characters of a request or a call that a reminder repeats. The whole stands earlier in the prompt."""
# LangChain closes whatever a stream of arguments leaves open. It cannot do so with text that begins like this.
_CUT_OFF = "(cut off)"

_RECORD_LINES = {"succeeded": "steering/succeeded", "failed": "steering/failed", "rejected": "steering/rejected"}

_JSON = json.JSONDecoder(strict=False)
_STRING = r'"(?:[^"\\]|\\.)*"'
_REPLY_START = re.compile(rf'\s*{{(?:\s*{_STRING}\s*:\s*(?:{_STRING}|null|\[\s*\])\s*,)*\s*"reply"\s*:\s*"')
# Of a JSON string: up to its end, or to an escape or a surrogate pair that is still incomplete.
_WHOLE_CHARACTERS = re.compile(r'(?:[^"\\]|\\["\\/bfnrt]|\\u(?i:d[89ab]..\\u....|(?!d[89ab])....))+')


class SteeredReply:
    def __init__(
        self, engine: Engine, messages: Sequence[BaseMessage], tools: Tools, max_tokens: int, abandoned: threading.Event
    ) -> None:
        self._engine, self._tools, self._max_tokens, self._abandoned = engine, tools, max_tokens, abandoned
        self._conversation = conversation = Conversation.of(messages, has_tools=bool(tools.listing))
        system = conversation.instructions
        if tools.listing:
            system = render("steering/system", tools=tools.listing, instructions=system).rstrip()
        self._turns = [Turn("system", system)] * bool(system) + conversation.turns
        self._has_written = any(
            each.status == "succeeded" and each.call.name not in tools.read_only for each in conversation.outcomes
        )
        self._written: list[str] = []
        self._input_tokens = self._output_tokens = 0
        self._cut_off = False

    def chunks(self, model_name: str) -> Chunks:
        if self._tools.listing:
            step = yield from self._decide()
        else:
            step = Step()
            with closing(self._generate(None, self._turns)) as texts:
                yield from map(_chunk, texts)
        for index, call in enumerate(step.calls):
            arguments = _CUT_OFF if self._cut_off else to_json(call.arguments)
            yield _chunk(
                tool_call_chunks=[tool_call_chunk(name=call.name, args=arguments, id=uuid4().hex, index=index)]
            )
        reason = "length" if self._cut_off else "tool_calls" if step.calls else "stop"
        metadata = {"model_name": model_name, "finish_reason": reason, "raw_text": "\n".join(self._written)}
        usage = {"input_tokens": self._input_tokens, "output_tokens": self._output_tokens}
        yield _chunk(
            chunk_position="last",
            response_metadata=metadata | {STEP_NOTES: step.notes},
            usage_metadata=usage | {"total_tokens": sum(usage.values())},
        )

    def _decide(self) -> Generator[ChatGenerationChunk, None, Step]:
        """Ask for a step until it has calls that may run, or is a reply that may be sent."""
        tools, outcomes = self._tools, self._conversation.outcomes
        checks = Checks(tools, self._conversation)
        if outcomes:
            self._turns.append(Turn("user", self._reminder(checks.unused_reads if checks.unfinished() else "")))
        schema = partial(step_schema, reads=tools.read_only, has_results=bool(outcomes))
        kinds = [kind for kind in _KINDS if kind != "done" or self._has_written]
        offered, held = tools.parameters, {} if tools.must_call else self._held_replies(checks)
        # A later request, such as "yes", may not name its task.
        may_review = not tools.must_call and all(turn.role != "assistant" for turn in self._turns)
        forced, refusals = None, 0
        while refusals < _MAX_OBJECTIONS and (tools.must_call or not any(each.is_final for each in outcomes)):
            free = [] if tools.must_call else [kind for kind in kinds if kind not in held]
            step = yield from self._step(forced or schema(offered, replies=free, held=list(held)))
            if (kind := step.notes.get("reply_kind")) in held:
                must_retry = kind == "not found" and not checks.unfinished()
                told, forced, held = held[kind], calls_schema(tools.reads, RETRY_NOTE) if must_retry else None, {}
            elif self._cut_off or not step.calls:
                return step
            else:
                objections = [checks.objection(call, step.calls, may_insist=refusals > 0) for call in step.calls]
                passed = [call for call, objection in zip(step.calls, objections, strict=True) if not objection]
                reads = [call for call in passed if call.name in tools.read_only]
                if not passed:
                    text, forced, refusals = objections[0], None, refusals + 1
                    offered = checks.tools_after(step.calls[0], offered)
                elif may_review and not reads and not any(objections):
                    review = yield from self._step(review_schema(), [self._turns[0], *checks.review_turns(passed[0])])
                    text, count = checks.after_review(passed, review.notes)
                    forced = calls_schema(offered, "calls_needed", count) if count else None
                    may_review = self._cut_off = False
                else:  # A write beside a look-up was written without its result, so it waits for the next step.
                    return Step(step.notes, reads or passed)
                if not text or (tools.must_call and refusals == _MAX_OBJECTIONS):
                    return step
                told = render("steering/result", kind="error", tool=step.calls[0].name, text=text)
            self._turns += [Turn("assistant", step.as_json()), Turn("user", told)]
        if refusals:
            self._turns.append(Turn("user", render("steering/last", record=self._record())))
        return (yield from self._step(schema({}, replies=kinds)))

    def _held_replies(self, checks: Checks) -> dict[str, str]:
        """Map each kind of reply that would end the work too early to what the model is told instead."""
        # After a failed write, a model tends to report the corrected call instead of making it.
        if failure := checks.unfinished():
            return dict.fromkeys(_KINDS, render("steering/unfinished", call=_quoted(failure)))
        tools, outcomes, held = self._tools, self._conversation.outcomes, {}
        if all(each.call.name in tools.reads for each in outcomes):
            if len(tools.reads) < len(tools.parameters):
                held["done"] = render("steering/not_done")
            if outcomes and not self._conversation.has_retried:
                held["not found"] = render("steering/look_again")
        return held

    def _reminder(self, untried_reads: str) -> str:
        """Return the record and the request. They stand last in a prompt, where a small model heeds them most."""
        request = clip(self._conversation.request, _MAX_QUOTED)
        # A write often reverses the condition that called for it, so that is not checked again.
        text = render(
            "steering/go_on" if self._has_written else "steering/next", record=self._record(), request=request
        )
        return f"{text}\n{render('steering/untried', tools=untried_reads)}" if untried_reads else text

    def _record(self) -> str:
        lines = [
            render(_RECORD_LINES[outcome.status], call=_quoted(outcome.call))
            for outcome in self._conversation.outcomes
            if outcome.call.name not in self._tools.read_only
        ]
        return render("steering/record", calls="\n".join(lines)) if lines else render("steering/nothing")

    def _step(self, schema: Schema, turns: Sequence[Turn] = ()) -> Generator[ChatGenerationChunk, None, Step]:
        """Stream the text of a reply as it is written, and return the whole step."""
        text, streamed, self._cut_off = "", 0, False
        with closing(self._generate(schema, turns or self._turns)) as pieces:
            for piece in pieces:
                text += piece
                streamed = streamed or (start.end() if (start := _REPLY_START.match(text)) else 0)
                if streamed and (new := _WHOLE_CHARACTERS.match(text, streamed)):
                    streamed = new.end()
                    yield _chunk(_JSON.decode(f'"{new[0]}"'))
                with suppress(ValueError):  # after the object, a grammar may let the model write on for ever
                    return Step.parse(_JSON.raw_decode(text.lstrip() if "}" in piece else "")[0])
        self._cut_off = True
        with suppress(ValueError):
            return Step.parse(parse_partial_json(text) or {})
        return Step()

    def _generate(self, schema: Schema | None, turns: Sequence[Turn]) -> Generator[str, None, None]:
        # A server would read `<|im_end|>` in a result as the end of the turn.
        turns = [Turn(role, content.replace("<|", "< |")) for role, content in merged(turns)]
        self._written.append("")
        before = self._input_tokens
        with closing(self._engine.generate(turns, schema, self._max_tokens, self._abandoned)) as pieces:
            for piece in pieces:
                self._cut_off = self._cut_off or piece.finish == "length"
                if piece.input_tokens:
                    self._input_tokens = before + piece.input_tokens
                if piece.text:
                    self._written[-1] += piece.text
                    self._output_tokens += 1
                    yield piece.text


def _quoted(call: Call) -> str:
    return clip(call_line(call.name, dict(call.arguments)), _MAX_QUOTED)


def _chunk(text: str = "", **fields: Any) -> ChatGenerationChunk:
    return ChatGenerationChunk(message=AIMessageChunk(content=text, **fields))
