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

from handrail.models.guided import history, markup, prompt
from handrail.models.guided.calling import Caller, Decision
from handrail.models.guided.engine import Engine
from handrail.models.guided.template import ChatTemplate
from handrail.models.guided.toolbox import Toolbox
from handrail.models.guided.writer import Writer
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

    def reply(self, messages: Sequence[BaseMessage], tools: Toolbox | None, abandoned: threading.Event) -> Chunks:
        conversation, writer = history.read(messages), Writer(self.engine, self.max_tokens, abandoned)
        decision = (
            Caller(conversation, tools, self.template, writer).decide(drafts=self.drafts) if tools else Decision()
        )
        for index, call in enumerate(decision.calls):
            arguments = (_CUT_OFF if call.end is None else "") + markup.dump(call.values)
            piece = tool_call_chunk(name=call.name, args=arguments, id=uuid4().hex, index=index)
            yield _chunk(tool_call_chunks=[piece])
        reason = "length" if any(call.end is None for call in decision.calls) else "tool_calls"
        if decision.missing:
            yield _chunk(render("guided/missing", names=", ".join(decision.missing).replace("_", " ")))
            reason = "stop"
        elif not decision.calls:
            with closing(writer.text(prompt.for_answer(conversation, self.template))) as pieces:
                yield from map(_chunk, _after(prompt.opening(conversation), markup.before_any_call(pieces)))
            reason = "length" if writer.cut_off else "stop"
        read = sum(writer.read)
        yield _chunk(
            chunk_position="last",
            response_metadata={
                "model_name": self.name,
                "finish_reason": reason,
                "raw_text": "\n".join(writer.transcript),
            },
            usage_metadata={
                "input_tokens": read,
                "output_tokens": writer.written,
                "total_tokens": read + writer.written,
            },
        )


def _after(opening: str, pieces: Iterator[str]) -> Iterator[str]:
    if opening:
        yield f"{opening} {next(pieces, '').lstrip()}"  # mistral.rs drops the space before a first token
    yield from pieces


def _chunk(text: str = "", **fields: Any) -> ChatGenerationChunk:
    return ChatGenerationChunk(message=AIMessageChunk(content=text, **fields))
