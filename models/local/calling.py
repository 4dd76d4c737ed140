"""Decides on the calls of one reply. If there are none, the reply is an answer."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from handrail.models.local import choosing, markup, prompt
from handrail.models.local.history import History
from handrail.models.local.template import ChatTemplate
from handrail.models.local.toolbox import Toolbox
from handrail.models.local.writer import Writer

_MOST_CALLS = 16
_MOST_FAILURES = 2
# After these, another try is not the model's to make: a person said no, or the call may have taken effect.
_FINAL = ("rejected", "unknown")


@dataclass(frozen=True)
class Call:
    name: str
    arguments: str
    whole: bool


def calls(history: History, tools: Toolbox, template: ChatTemplate, writer: Writer) -> Iterator[Call]:
    """All are to one tool. Another may need their results, which the model would invent, so it has to wait."""
    name = _tool(history, tools, template, writer)
    if name is None or name not in tools.names:
        return
    tried = [step for step in history.current.steps if step.tool == name]
    made = [step.args for step in tried]
    # The model only knows how to list all calls for a request at once, so those that worked are put first.
    text = prompt.for_call(history, tools.definition(name), template)
    text += "".join(f"{template.defuse(markup.call(name, step.args))}, " for step in tried if not step.failed)
    for _ in range(_MOST_CALLS):
        text += markup.BEFORE_NAME + name + markup.AFTER_NAME
        arguments, more = writer.arguments(text, tools.grammars(name))
        if more is None:
            yield Call(name, arguments, whole=False)
            return
        if (values := json.loads(arguments, strict=False)) in made:
            return
        made.append(values)
        yield Call(name, arguments, whole=True)
        text += f" {template.defuse(arguments)}}}, "
        if not more or not writer.goes_on_with(text + markup.BEFORE_NAME, f'{name}"'):
            return


def _tool(history: History, tools: Toolbox, template: ChatTemplate, writer: Writer) -> str | None:
    steps = history.current.steps
    if history.current.feedback or any(step.status in _FINAL for step in steps):
        return None
    if not steps or not steps[-1].failed:
        return choosing.next_tool(history, tools, template, writer)
    # After a failure the model may correct its arguments. Left to choose, it tries tools at random.
    return steps[-1].tool if sum(step.failed for step in steps) < _MOST_FAILURES else None
