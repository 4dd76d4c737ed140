"""One reply of a guided model, as LangChain's chunks: its calls, or else its answer as it is written."""

import threading
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGenerationChunk

from handrail.models.steering import history, markup
from handrail.models.steering.calling import Caller
from handrail.models.steering.engine import Engine
from handrail.models.steering.sheet import Sheet, opening
from handrail.models.steering.template import ChatTemplate
from handrail.models.steering.toolbox import Toolbox
from handrail.models.steering.writer import Writer
from handrail.prompts import render

Chunks = Generator[ChatGenerationChunk, None, None]

MAX_TOKENS = 1024

# LangChain closes whatever a stream of arguments leaves open. It cannot do so with text that begins like this.
_CUT_OFF = "(cut off) "


@dataclass(frozen=True)
class Guided:
    name: str
    engine: Engine
    template: ChatTemplate
    drafts: bool
    """Whether it was trained on SmolLM2's prompt for calls, so that its odds under that prompt mean something."""
    max_tokens: int = MAX_TOKENS

    def reply(self, messages: Sequence[BaseMessage], tools: Toolbox, abandoned: threading.Event) -> Chunks:
        conversation, writer = history.read(messages), Writer(self.engine, self.max_tokens, abandoned)
        sheet = Sheet(conversation, tools, self.template, drafts=self.drafts and tools.are_few)
        decision = Caller(conversation, tools, sheet, writer).decide()
        for index, call in enumerate(decision.calls):
            arguments = (_CUT_OFF if call.end is None else "") + markup.dump(call.values)
            piece = tool_call_chunk(name=call.name, args=arguments, id=uuid4().hex, index=index)
            yield _chunk(tool_call_chunks=[piece])
        reason = "length" if any(call.end is None for call in decision.calls) else "tool_calls"
        if decision.missing:
            yield _chunk(render("guided/missing", names=", ".join(decision.missing).replace("_", " ")))
            reason = "stop"
        elif not decision.calls:
            (prompt, ends), first = sheet.for_answer(), opening(conversation)
            with closing(writer.text(prompt + (f" {first}" if first and ends else first))) as pieces:
                yield from map(_chunk, _after(first, markup.before_any_call(pieces, ends)))
            reason = "length" if writer.cut_off else "stop"
        read = sum(writer.read)
        yield _chunk(
            chunk_position="last",
            response_metadata={
                "model_name": self.name,
                history.THOUGHT: sheet.thought,
                history.THEN: decision.then,
                "finish_reason": reason,
                "raw_text": "\n".join(writer.transcript),
            },
            usage_metadata={
                "input_tokens": read,
                "output_tokens": writer.written,
                "total_tokens": read + writer.written,
            },
        )


def _after(words: str, pieces: Iterator[str]) -> Iterator[str]:
    """An engine may or may not give the space before a first token."""
    if first := f"{words} {next(pieces, '').lstrip()}".lstrip():
        yield first
    yield from pieces


def _chunk(text: str = "", **fields: Any) -> ChatGenerationChunk:
    return ChatGenerationChunk(message=AIMessageChunk(content=text, **fields))
