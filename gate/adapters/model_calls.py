"""Tells a hand-wired graph's gate nodes when another node asks a model.

A new message makes LangGraph drop the paused step without a word to its node. The model's next request is the only
sign that the gate gets, so a callback handler for the whole process watches for it.
"""

from abc import ABC, abstractmethod
from contextvars import ContextVar
from functools import cache
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tracers.context import register_configure_hook

from handrail.base.langgraph_loop import GraphRun


class ModelCallListener(ABC):
    @abstractmethod
    def before_model_call(self, config: RunnableConfig) -> None:
        """Called with the config of another node of this node's graph, unless the request follows a tool's result."""


class _Handler(BaseCallbackHandler):
    ignore_llm = ignore_chain = ignore_agent = ignore_retriever = ignore_retry = ignore_custom_event = True

    def on_chat_model_start(self, serialized: dict[str, Any], messages: list[list[BaseMessage]], **kwargs: Any) -> None:
        follows_result = all(sent and sent[-1].type == "tool" for sent in messages)
        if follows_result or not (run := GraphRun.of(config := ensure_config())):
            return
        for name, node in run.nodes.items():
            if isinstance(node, ModelCallListener) and name != config["metadata"].get("langgraph_node"):
                node.before_model_call(config)


@cache
def watch_model_calls() -> None:
    register_configure_hook(ContextVar("gate_model_calls", default=_Handler()), inheritable=False)  # noqa: B039
