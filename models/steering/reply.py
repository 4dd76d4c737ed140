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
from handrail.base.text import to_json
from handrail.models.steering import review
from handrail.models.steering.checks import Checks
from handrail.models.steering.conversation import RETRY_NOTE, STEP_NOTES, Conversation, Step, merged
from handrail.models.steering.engine import Engine, Turn
from handrail.models.steering.record import Correction, Record
from handrail.models.steering.schemas import condition_schema, review_schema, step_schema
from handrail.models.steering.tools import Tools
from handrail.prompts import render

Chunks = Generator[ChatGenerationChunk]

MAX_TOKENS = 1024
_MAX_REFUSALS = 2
# LangChain closes whatever a stream of arguments leaves open. It cannot do so with text that begins like this.
_CUT_OFF = "(cut off)"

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
        self._checks, self._record = Checks(tools, conversation), Record(tools, conversation)
        self._offered, self._refusals, self._may_insist = tools.parameters, 0, False
        self._held = {} if tools.must_call else self._record.held_replies()
        # A later request, such as "yes", may not name its task.
        self._may_review = not tools.must_call and all(turn.role != "assistant" for turn in self._turns)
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
        tools, record, outcomes = self._tools, self._record, self._conversation.outcomes
        if outcomes:
            self._turns.append(Turn("user", record.reminder(self._checks.unused_reads)))
        conditional = not outcomes and (yield from self._may_have_condition())
        schema = partial(step_schema, reads=tools.read_only, has_results=bool(outcomes), may_have_condition=conditional)
        forced = None
        condition: dict[str, str] = {}
        while self._refusals < _MAX_REFUSALS and (tools.must_call or not any(each.is_final for each in outcomes)):
            free = [] if tools.must_call else [kind for kind in record.kinds if kind not in self._held]
            step = yield from self._step(forced or schema(self._offered, replies=free, held=list(self._held)))
            if correction := self._held.get(step.notes.get("reply_kind") or ""):
                self._held = {}
            elif self._cut_off or not step.calls:
                return step
            else:
                # A write beside a look-up was written without its result, so it waits for the next step.
                step = Step(step.notes, [call for call in step.calls if call.name in tools.read_only] or step.calls)
                objections = self._checks.objections(step.calls, may_insist=self._may_insist)
                passed = [call for call, text in zip(step.calls, objections, strict=True) if not text]
                if not passed:
                    correction = self._refuse(step, objections[0])
                elif any(objections) or not (correction := (yield from self._review(step))):
                    return Step({**condition, **step.notes}, passed)
            if named := step.notes.get("only_if"):  # a narrowed step has no place for it, and a follow-up may need it
                condition = {"only_if": named}
            self._turns += [Turn("assistant", step.as_json()), Turn("user", correction.text)]
            forced = correction.schema
        if tools.must_call:
            return step
        if self._refusals:
            self._turns.append(Turn("user", render("steering/last", record=record)))
        return (yield from self._step(schema({}, replies=record.kinds)))

    def _refuse(self, step: Step, objection: str | None) -> Correction:
        """Narrow what the model may do after a step of which no call may run."""
        call, text = step.calls[0], step.calls[0].error(objection)
        if self._may_insist or self._checks.is_repeat(call):
            self._refusals += 1
        else:  # the first other objection always leaves another attempt
            self._refusals, self._may_insist = 1, True
        self._offered = self._checks.tools_after(call, self._offered)
        if not self._tools.must_call and (look_up := self._record.untried_look_up(call)):
            if RETRY_NOTE in step.notes:  # told to look again, it has only repeated itself
                return Correction(text, look_up.schema)
            if self._checks.lacks_id(call):
                self._held |= dict.fromkeys(self._record.kinds, look_up)
        return Correction(text)

    def _may_have_condition(self) -> Generator[ChatGenerationChunk, None, bool]:
        """Show the model a short follow-up alone. Beside earlier results, it takes one of those for a condition."""
        request, is_mixed = self._conversation.request, 0 < len(self._tools.reads) < len(self._tools.parameters)
        if self._conversation.may_have_condition or not is_mixed or len(request) > review.MAX_QUOTED:
            return True
        answer = yield from self._step(condition_schema(), [self._turns[0], Turn("user", request)])
        return bool(answer.notes.get("only_if"))

    def _review(self, step: Step) -> Generator[ChatGenerationChunk, None, Correction | None]:
        if not self._may_review or any(call.name in self._tools.read_only for call in step.calls):
            return None
        turns = [self._turns[0], *review.turns(self._conversation.request, step.calls[0], self._tools)]
        answer = yield from self._step(review_schema(), turns)
        self._may_review = self._cut_off = False  # only the review can have been cut off
        return review.correction(answer.notes, step.calls, self._offered, self._checks.unused_reads)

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

    def _generate(self, schema: Schema | None, turns: Sequence[Turn]) -> Generator[str]:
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


def _chunk(text: str = "", **fields: Any) -> ChatGenerationChunk:
    return ChatGenerationChunk(message=AIMessageChunk(content=text, **fields))
