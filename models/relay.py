"""Feeds LangGraph's `messages` stream, which Studio and Agent Chat UI show, with prose in place of raw tokens."""

import json
from uuid import uuid4

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGenerationChunk, LLMResult
from langchain_core.runnables import RunnableConfig

from handrail.base.langgraph_internals import StreamMessagesHandler, has_streamed


def listeners(config: RunnableConfig) -> list[StreamMessagesHandler]:
    callbacks = config.get("callbacks") or []
    handlers = callbacks.handlers if isinstance(callbacks, BaseCallbackManager) else callbacks
    return [handler for handler in handlers if isinstance(handler, StreamMessagesHandler)]


def without_listeners(config: RunnableConfig) -> RunnableConfig:
    """For a reply that may yet be refused. Tracers stay, and the stream gets the message whole once it is judged."""
    callbacks = config.get("callbacks")
    if not (handlers := listeners(config)) or not isinstance(callbacks, BaseCallbackManager):
        return config
    callbacks = callbacks.copy()
    for handler in handlers:
        callbacks.remove_handler(handler)
    return {**config, "callbacks": callbacks}


def relay(chunk: AIMessageChunk, config: RunnableConfig) -> None:
    """To its handler the chunk looks like a model's, so that the caller's tags and subgraph settings hold."""
    for handler in listeners(config):
        run = uuid4()
        handler.on_chat_model_start(
            {}, [], run_id=run, tags=config.get("tags"), metadata={**config.get("metadata", {})}
        )
        handler.on_llm_new_token(str(chunk.text), chunk=ChatGenerationChunk(message=chunk), run_id=run)
        handler.on_llm_end(LLMResult(generations=[]), run_id=run)


def relay_end(message: AIMessage, config: RunnableConfig, *, refused: bool) -> None:
    """Ends a message whose prose was relayed, with its final calls, or a refused one, without its text.

    LangGraph sends any other message whole.
    """
    if refused or any(has_streamed(handler, message.id) for handler in listeners(config)):
        calls = [
            tool_call_chunk(name=call["name"], args=json.dumps(call["args"]), id=call["id"], index=index)
            for index, call in enumerate(message.tool_calls)
        ]
        usage, id = message.usage_metadata, message.id
        relay(
            AIMessageChunk(content="", id=id, tool_call_chunks=calls, usage_metadata=usage, chunk_position="last"),
            config,
        )
