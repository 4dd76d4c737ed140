"""Runs a tool's function or one of its hooks, under the tool's timeout."""

import threading
from copy import deepcopy
from dataclasses import replace
from typing import Any

from handrail.base.errors import ToolError
from handrail.base.secrets import describe
from handrail.base.steps import Steps, Wait, run_steps
from handrail.base.tasks import Task
from handrail.gate.context import HookContext
from handrail.tools.definition.arguments import ValidatedArguments
from handrail.tools.definition.binding import Binding
from handrail.tools.definition.context import Context
from handrail.tools.definition.controls import Approvers
from handrail.tools.definition.tool import AnyTool, Effect


class TimedOut(Exception):
    """Our timeout, as opposed to a `TimeoutError` from inside the tool."""

    def __init__(self, task: Task) -> None:
        self.task = task


def call_hook(context: HookContext, tool: AnyTool, hook: Binding, valid: ValidatedArguments) -> Any:
    """Call a tool's `ask_if`, `preview` or `effect`."""
    function = hook.bind(deepcopy(valid.values), own_copy(context.tool_context), tool.settings)
    try:
        return result_of(Task(function, context.loop), tool.timeout, context.stop)
    except TimedOut:
        raise TimeoutError(f"no answer within {tool.timeout:g} seconds") from None


def effect_of(context: HookContext, tool: AnyTool, valid: ValidatedArguments) -> Effect:
    """What the call would do as things stand. Raises whatever the tool's `effect` raises."""
    effect = call_hook(context, tool, tool.effect, valid) if tool.effect else Effect()
    if not isinstance(effect, Effect):
        raise TypeError(f"the effect of {tool.name} returned {effect!a:.60}, not an Effect")
    return effect


def approvers_of(context: HookContext, tool: AnyTool, valid: ValidatedArguments) -> Approvers | None:
    """Who has to approve this call. Raises `ToolError` if the rule fails: a question could then reach anyone."""
    if not isinstance(tool.approvers, Binding):
        return tool.approvers
    try:
        approvers = call_hook(context, tool, tool.approvers, valid)
    except Exception as error:
        raise ToolError(f"The approvers rule of {tool.name} failed, so it cannot run: {describe(error)}") from error
    if not isinstance(approvers, Approvers | None):
        raise ToolError(f"The approvers rule of {tool.name} returned {approvers!a:.60}, not Approvers or None.")
    return approvers


def result_of(task: Task, seconds: float, stop: threading.Event | None) -> Any:
    run_steps(end_of(task, seconds, stop))
    return task.future.result()


def end_of(task: Task, seconds: float, stop: threading.Event | None) -> Steps[None]:
    """Wait for a task. It is cancelled if it takes too long, or if `stop` is set."""
    try:
        while not (yield Wait(task.future, seconds - task.seconds, stop)):
            if task.seconds >= seconds:
                raise TimedOut(task)
    finally:
        if not task.future.done():
            task.cancel()


def own_copy(context: Context, **changes: Any) -> Context:
    """Copy a context, so that a hook or a failed attempt cannot change what runs afterwards."""
    return replace(context, context=_copied(context.context), **changes)


def _copied(value: Any) -> Any:
    """Copy dicts and lists. A graph's runtime context may also hold clients, which have to stay the same objects."""
    if type(value) is dict:
        return {key: _copied(item) for key, item in value.items()}
    return list(map(_copied, value)) if type(value) is list else value
