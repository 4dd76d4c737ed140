"""Runs a steered model on llama.cpp, or on another server with OpenAI's API and `response_format`."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import openai
from langchain_core.messages import BaseMessage
from langchain_openai import ChatOpenAI

from handrail.base.schema.walk import Schema
from handrail.models.steering.chat import SteeredChat, profile, should_steer
from handrail.models.steering.engine import Abandoned, Piece, Pieces, Turn
from handrail.models.steering.reply import MAX_TOKENS, Chunks, SteeredReply


def steered(model: ChatOpenAI, context_window: int | None) -> "SteeredOpenAIChat | None":
    """Return the model under steering, or None if it is to call tools in its own way."""
    meta = _model_meta(model)
    context = context_window or meta.get("n_ctx") or meta.get("n_ctx_train")
    if not should_steer(meta.get("n_params"), context):
        return None
    return SteeredOpenAIChat(served=model, model_name=model.model_name, profile=profile(context))


def _model_meta(model: ChatOpenAI) -> dict[str, Any]:
    """What llama.cpp lists about the model. It speaks plain HTTP, so a hosted service is spared the request."""
    if model.root_client.base_url.scheme == "http":
        with suppress(openai.OpenAIError, ValueError, LookupError, TypeError):
            listed = model.root_client.get("/models", cast_to=object, options={"timeout": 2})["data"]
            return dict((listed if len(listed) == 1 else [e for e in listed if e["id"] == model.model_name])[0]["meta"])
    return {}


class SteeredOpenAIChat(SteeredChat):
    served: ChatOpenAI
    """The model as `openai.connect` makes it, whose client streams plain dictionaries."""
    model_name: str
    self_hosted: bool = True

    @property
    def _llm_type(self) -> str:
        return "handrail-steered"

    def _reply(self, messages: list[BaseMessage], abandoned: threading.Event) -> Chunks:
        return SteeredReply(_Engine(self.served), messages, self._tools, MAX_TOKENS, abandoned).chunks(self.model_name)


class _Engine:
    def __init__(self, model: ChatOpenAI) -> None:
        self._model = model

    def generate(
        self, turns: Sequence[Turn], schema: Schema | None, max_tokens: int, abandoned: threading.Event
    ) -> Pieces:
        body: dict[str, Any] = {"chat_template_kwargs": {"enable_thinking": False}}
        if schema:
            form = {"type": "json_schema", "json_schema": {"name": "step", "schema": schema}}
            body |= {"response_format": form, "temperature": 0}
        with self._model.root_client.chat.completions.create(
            model=self._model.model_name,
            messages=[turn._asdict() for turn in turns],
            max_tokens=max_tokens,
            stream=True,
            stream_options={"include_usage": True},
            extra_body=body,
        ) as chunks:
            for chunk in chunks:
                if abandoned.is_set():
                    raise Abandoned
                yield Piece(input_tokens=(chunk.get("usage") or {}).get("prompt_tokens", 0))
                for choice in chunk.get("choices") or ():
                    yield Piece((choice.get("delta") or {}).get("content") or "", choice.get("finish_reason"))
