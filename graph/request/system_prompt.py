"""The system prompt of one request: the agent's text, or what its function makes of the run's `Context`."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from langchain_core.messages import SystemMessage

from handrail.base.errors import SetupError
from handrail.base.secrets import describe
from handrail.base.tasks import Task
from handrail.base.text import well_formed
from handrail.gate.hooks import TimedOut, own_copy, result_of
from handrail.graph.node import NodeContext
from handrail.tools.definition.tool import DEFAULT_TIMEOUT


class SystemPrompt(NamedTuple):
    text: str
    messages: list[SystemMessage]
    offer: Callable[[tuple[str, ...]], str]
    """Stores the prompt with these tool names, and returns the id of that record."""


def system_prompt(context: NodeContext) -> SystemPrompt:
    """Raises `SetupError` if the agent's function fails. This can block."""
    agent = context.agent
    if isinstance(agent.prompt, str):
        return SystemPrompt(agent.prompt, agent.system, agent.offer)
    task = Task(partial(agent.prompt, own_copy(context.tool_context)), context.loop)
    try:
        result = result_of(task, DEFAULT_TIMEOUT, context.stop)
    except TimedOut:
        raise SetupError(f"The prompt function gave no answer within {DEFAULT_TIMEOUT:g} seconds.") from None
    except Exception as error:
        raise SetupError(f"The prompt function failed: {describe(error)}") from error
    if not isinstance(result, str):
        raise SetupError(f"The prompt function returned {type(result).__name__}, not text.")
    text = well_formed(result)
    # It may hold a user's data, so its record belongs to the thread and is deleted with it.
    return SystemPrompt(
        text,
        [SystemMessage(text)] if text else [],
        lambda names: context.store.offers.add(text, list(names), context.thread),
    )
