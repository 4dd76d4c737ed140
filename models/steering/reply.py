"""One reply of a steered model: a thought, and then its calls or a streamed answer."""

import json
import re
import threading
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from typing import Any
from uuid import uuid4

from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.utils.json import parse_partial_json

from handrail.base.schema.walk import Schema
from handrail.base.text import call_line, clip, to_json
from handrail.models.providers.tool_choice import offered
from handrail.models.steering.checks import missing_look_up, objection
from handrail.models.steering.conversation import LANGUAGE, THOUGHT, Conversation, Step, merged
from handrail.models.steering.engine import Engine, Turn
from handrail.models.steering.schemas import step_schema
from handrail.models.steering.signatures import signature
from handrail.prompts import render

Chunks = Generator[ChatGenerationChunk, None, None]

MAX_TOKENS = 1024
_MAX_OBJECTIONS = 2
_MAX_QUOTED = 400
"""Characters of a request or a call that a reminder repeats. The whole stands earlier in the prompt."""
# LangChain closes whatever a stream of arguments leaves open. It cannot do so with text that begins like this.
_CUT_OFF = "(cut off)"

_JSON = json.JSONDecoder(strict=False)
_STRING = r'"(?:[^"\\]|\\.)*"'
_REPLY_START = re.compile(rf'\s*{{\s*"thought"\s*:\s*{_STRING}\s*,\s*"reply_in"\s*:\s*{_STRING}\s*,\s*"reply"\s*:\s*"')
# Of a JSON string: up to its end, or to an escape or a surrogate pair that is still incomplete.
_WHOLE_CHARACTERS = re.compile(r'(?:[^"\\]|\\["\\/bfnrt]|\\u(?i:d[89ab]..\\u....|(?!d[89ab])....))+')


class Tools:
    """The arguments of `bind_tools`, prepared once."""

    def __init__(self, tools: Sequence[Any] = (), choice: Any = None) -> None:
        # All stay in the prompt whatever the choice, so that the engine's prompt cache still fits.
        functions = [each["function"] for each in offered(tools, None)[0]]
        self.signatures = "\n".join(map(signature, functions))
        self.values = list(_declared_values(functions))
        allowed, self.must_call = offered(tools, choice)
        self.parameters = {each["function"]["name"]: each["function"].get("parameters") or {} for each in allowed}
        self.schema = step_schema(self.parameters, may_reply=not self.must_call)


class SteeredReply:
    def __init__(
        self, engine: Engine, messages: Sequence[BaseMessage], tools: Tools, max_tokens: int, abandoned: threading.Event
    ) -> None:
        self._engine, self._tools, self._max_tokens, self._abandoned = engine, tools, max_tokens, abandoned
        self._conversation = conversation = Conversation.of(messages, has_tools=bool(tools.signatures))
        system = conversation.instructions
        if tools.signatures:
            system = render("steering/system", tools=tools.signatures, instructions=system).rstrip()
        self._turns = [Turn("system", system)] * bool(system) + conversation.turns
        self._written: list[str] = []
        self._input_tokens = self._output_tokens = 0
        self._cut_off = False

    def chunks(self, model_name: str) -> Chunks:
        if self._tools.signatures:
            step = yield from self._decide()
        else:
            step = Step()
            with closing(self._generate(None)) as texts:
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
            response_metadata=metadata | {THOUGHT: step.thought, LANGUAGE: step.reply_in},
            usage_metadata=usage | {"total_tokens": sum(usage.values())},
        )

    def _decide(self) -> Generator[ChatGenerationChunk, None, Step]:
        """Ask for a step until it has calls that may run, or is a reply."""
        outcomes, must_call = self._conversation.outcomes, self._tools.must_call
        if outcomes:
            self._turns.append(Turn("user", self._reminder()))
        sources = "\n".join([*self._tools.values, *self._conversation.sources])
        may_call = must_call or not any(outcome.is_final for outcome in outcomes)
        for attempt in range(_MAX_OBJECTIONS if may_call else 0):
            step = yield from self._step(self._tools.schema)
            objections = [
                objection(call, outcomes, sources)
                # Said only once, since the user may have given the value in other words.
                or (not attempt and missing_look_up(call, self._tools.parameters, self._conversation.called, sources))
                for call in step.calls
            ]
            if self._cut_off or not any(objections):
                return step
            if passed := [call for call, problem in zip(step.calls, objections, strict=True) if not problem]:
                return Step(step.thought, passed)
            if must_call and attempt == _MAX_OBJECTIONS - 1:
                return step
            told = render("steering/result", kind="error", tool=step.calls[0].name, text=objections[0])
            self._turns += [Turn("assistant", step.as_json()), Turn("user", told)]
        return (yield from self._step(step_schema({}, may_reply=True)))

    def _reminder(self) -> str:
        """The record of what really ran, and the request. They stand last, where a small model heeds them most."""
        lines = [
            render(
                "steering/failed" if outcome.failed else "steering/succeeded",
                call=clip(call_line(outcome.call.name, dict(outcome.call.arguments)), _MAX_QUOTED),
            )
            for outcome in self._conversation.outcomes
        ]
        return render("steering/next", calls="\n".join(lines), request=clip(self._conversation.request, _MAX_QUOTED))

    def _step(self, schema: Schema) -> Generator[ChatGenerationChunk, None, Step]:
        """Stream the text of a reply as it is written, and return the whole step."""
        text, streamed = "", 0
        with closing(self._generate(schema)) as pieces:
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

    def _generate(self, schema: Schema | None) -> Generator[str, None, None]:
        # A server would read `<|im_end|>` in a result as the end of the turn.
        turns = [Turn(role, content.replace("<|", "< |")) for role, content in merged(self._turns)]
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


def _declared_values(schema: Any) -> Iterator[str]:
    """Yield the values that a schema itself offers. An example in a description is none."""
    if isinstance(schema, Mapping):
        yield from (to_json(schema[key]) for key in ("enum", "const", "default") if key in schema)
    for part in schema.values() if isinstance(schema, Mapping) else schema if isinstance(schema, list) else ():
        yield from _declared_values(part)


def _chunk(text: str = "", **fields: Any) -> ChatGenerationChunk:
    return ChatGenerationChunk(message=AIMessageChunk(content=text, **fields))
