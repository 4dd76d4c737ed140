"""The embedded model as a LangChain chat model."""

import logging
import threading
from functools import cache

from langchain_core.messages import BaseMessage
from pydantic import Field

from handrail.base.errors import ModelUnavailable
from handrail.models.local import loading, registry, resources
from handrail.models.local.launch import Refused
from handrail.models.steering.chat import SteeredChat
from handrail.models.steering.reply import MAX_TOKENS, Chunks, SteeredReply

DEFAULT = "HuggingFaceTB/SmolLM3-3B"
SMALLER = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
_DEFAULT_BYTES = 6_150_000_000


@cache
def default_model() -> str:
    """`DEFAULT` if it is loaded or fits into memory, else `SMALLER`. Cached, so that a program keeps its model."""
    needed = resources.memory_needed(_DEFAULT_BYTES)
    is_loaded = any(record.model == DEFAULT for record in registry.running())
    if is_loaded or resources.free_memory() + registry.idle_memory() >= needed:
        return DEFAULT
    logging.getLogger("handrail").warning(
        "Using %s, which makes more mistakes: %s needs %s of free memory.",
        SMALLER,
        DEFAULT,
        resources.gigabytes(needed),
    )
    return SMALLER


class ChatLocal(SteeredChat):
    """A model that needs no server. Its weights are fetched and loaded on the first request.

    They stay loaded, for all programs of this user, until the setting `keep_alive` has passed without a request.
    """

    model: str = Field(default_factory=default_model)
    """A name on the Hugging Face hub, or a folder."""
    max_tokens: int = Field(default=MAX_TOKENS, gt=0)
    """For an answer, or for the calls of one reply."""

    @property
    def _llm_type(self) -> str:
        return "handrail-local"

    def _reply(self, messages: list[BaseMessage], abandoned: threading.Event) -> Chunks:
        loaded = loading.load(self.model, abandoned)
        try:
            yield from SteeredReply(loaded, messages, self._tools, self.max_tokens, abandoned).chunks(self.model)
        except Refused as error:
            problem = " ".join(str(error).split())[:200]
            raise ModelUnavailable(f"{self.model} failed ({problem}). Try again, or name another model.") from error
