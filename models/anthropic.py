"""`anthropic:NAME`, through langchain-anthropic."""

import os
from collections.abc import Sequence
from typing import Any, ClassVar

from langchain_anthropic import ChatAnthropic
from langchain_core.utils.function_calling import convert_to_openai_tool

from handrail.base.errors import ModelUnavailable
from handrail.models.providers import as_subclass
from handrail.models.request import Chat
from handrail.models.strict import Tightening, plain_at_the_top

# What one request may hold, over all its strict tools.
_MOST_STRICT, _MOST_OPTIONALS, _MOST_UNIONS = 20, 24, 16


class AnthropicChat(ChatAnthropic):
    """Makes tools strict where it can, and asks for a forced call only where that is allowed."""

    takes_images_in_results: ClassVar[bool] = True

    def bind_tools(self, tools: Sequence[Any], *, tool_choice: Any = None, strict: Any = None, **kwargs: Any) -> Chat:
        made: list[dict[str, Any]] = []
        used = Tightening()
        for function in map(plain_at_the_top, map(convert_to_openai_tool, tools)):
            tool = {"name": function["name"], "description": function.get("description", "")}
            trial = Tightening(optionals=used.optionals, unions=used.unions)
            schema = trial.of(function["parameters"]) if strict is not False else None
            room = sum("strict" in other for other in made) < _MOST_STRICT if schema else False
            if room and trial.optionals <= _MOST_OPTIONALS and trial.unions <= _MOST_UNIONS:
                tool, used = tool | {"input_schema": schema, "strict": True}, trial
            made.append({"input_schema": function["parameters"]} | tool)
        if tool_choice == "none":
            tool_choice = {"type": "none"}
        elif (self.thinking or {}).get("type") in ("enabled", "adaptive"):
            tool_choice = None
        return super().bind_tools(made, tool_choice=tool_choice, **kwargs)


def connect(name: str, context_window: int | None = None) -> AnthropicChat:
    if not os.environ.get("ANTHROPIC_API_KEY"):
        raise ModelUnavailable(f"anthropic:{name} needs a key. Set ANTHROPIC_API_KEY.")
    return AnthropicChat(model_name=name, timeout=600, stop=None, max_retries=0, require_finish_signal=True)


def adopt(model: ChatAnthropic) -> AnthropicChat:
    return as_subclass(model, AnthropicChat, require_finish_signal=model.require_finish_signal is not False)
