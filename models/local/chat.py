"""The embedded model as a LangChain chat model."""

import threading

from langchain_core.messages import BaseMessage
from pydantic import Field

from handrail.base.errors import ModelUnavailable
from handrail.models.local import loading
from handrail.models.steering.chat import GuidedChat
from handrail.models.steering.engine import Refused
from handrail.models.steering.reply import MAX_TOKENS, Chunks, Guided

DEFAULT = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


class ChatLocal(GuidedChat):
    """A model that needs no server. Its weights are fetched and loaded on the first request."""

    model: str = DEFAULT
    """A name on the Hugging Face hub, or a folder."""
    max_tokens: int = Field(default=MAX_TOKENS, gt=0)
    """For an answer, or for the calls of one reply."""

    @property
    def _llm_type(self) -> str:
        return "handrail-local"

    def _reply(self, messages: list[BaseMessage], abandoned: threading.Event) -> Chunks:
        with loading.borrow(self.model, abandoned) as loaded:
            drafts = DEFAULT.partition("/")[2].lower() in self.model.lower()
            guided = Guided(self.model, loaded.engine, loaded.template, drafts, self.max_tokens)
            try:
                yield from guided.reply(messages, self._tools, abandoned)
            except Refused as error:
                problem = " ".join(str(error).split())[:200]
                advice = f"{self.model} failed ({problem}). Try again, or name another model."
                raise ModelUnavailable(advice) from error
