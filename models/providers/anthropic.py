"""`anthropic:NAME`, through langchain-anthropic. Only this file uses private parts of that package."""

import os
from collections.abc import Sequence
from typing import Any, ClassVar

from langchain_anthropic import ChatAnthropic
from langchain_core.utils.function_calling import convert_to_openai_tool

from handrail.base.errors import ModelUnavailable
from handrail.models.providers import as_subclass
from handrail.models.providers.strict import StrictConverter, without_top_level_conditions
from handrail.models.request import Chat

# What one request may hold, over all its strict tools.
_MAX_STRICT, _MAX_OPTIONALS, _MAX_UNIONS = 20, 24, 16


class AnthropicChat(ChatAnthropic):
    """Makes tools strict where it can, asks for a forced call only where that is allowed, and marks cache points."""

    takes_images_in_results: ClassVar[bool] = True

    def bind_tools(self, tools: Sequence[Any], *, tool_choice: Any = None, strict: Any = None, **kwargs: Any) -> Chat:
        made: list[dict[str, Any]] = []
        used = StrictConverter()
        for function in map(without_top_level_conditions, map(convert_to_openai_tool, tools)):
            tool = {"name": function["name"], "description": function.get("description", "")}
            trial = StrictConverter(optionals=used.optionals, unions=used.unions)
            schema = trial.convert(function["parameters"]) if strict is not False else None
            room = sum("strict" in other for other in made) < _MAX_STRICT if schema else False
            if room and trial.optionals <= _MAX_OPTIONALS and trial.unions <= _MAX_UNIONS:
                tool, used = tool | {"input_schema": schema, "strict": True}, trial
            made.append({"input_schema": function["parameters"]} | tool)
        if tool_choice == "none":
            tool_choice = {"type": "none"}
        elif (self.thinking or {}).get("type") in ("enabled", "adaptive"):
            tool_choice = None
        return super().bind_tools(made, tool_choice=tool_choice, **kwargs)

    def _get_request_payload(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return with_cache_points(super()._get_request_payload(*args, **kwargs))


def with_cache_points(payload: dict[str, Any]) -> dict[str, Any]:
    """Mark the end of the tools, of the prompt, of this request and of the one before: the four that are allowed.

    From a mark, the server looks only 20 positions back for what it has cached. Claude's own API counts a run of
    calls as one position, but that is not promised elsewhere.
    """
    messages = [message | {"content": _blocks(message["content"])} for message in payload["messages"]]
    fixed = {name: _blocks(payload[name]) for name in ("tools", "system") if payload.get(name)}
    lists = [*fixed.values(), *(message["content"] for message in messages)]
    if "cache_control" in payload or any("cache_control" in block for blocks in lists for block in blocks):
        return payload  # the user has chosen their own
    for message in [message for message in messages if message["role"] == "user"][-2:]:
        message["content"] = _marked(message["content"])
    return payload | {name: _marked(blocks) for name, blocks in fixed.items()} | {"messages": messages}


def _blocks(content: str | list[Any]) -> list[Any]:
    """Return the content as blocks. Only a block can be marked, and a message must keep its form afterwards."""
    return [{"type": "text", "text": content}] if content and isinstance(content, str) else list(content)


def _marked(blocks: list[Any]) -> list[Any]:
    return [*blocks[:-1], *(block | {"cache_control": {"type": "ephemeral"}} for block in blocks[-1:])]


def connect(name: str, context_window: int | None = None) -> AnthropicChat:
    if not os.environ.get("ANTHROPIC_API_KEY"):
        raise ModelUnavailable(f"anthropic:{name} needs a key. Set ANTHROPIC_API_KEY.")
    return AnthropicChat(model_name=name, timeout=600, stop=None, max_retries=0, require_finish_signal=True)


def adopt(model: ChatAnthropic) -> AnthropicChat:
    return as_subclass(model, AnthropicChat, require_finish_signal=model.require_finish_signal is not False)
