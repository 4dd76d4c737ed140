"""Decides on the calls of one reply. If there are none, the reply is an answer."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from handrail.models.local import markup, prompt
from handrail.models.local.history import History
from handrail.models.local.template import ChatTemplate
from handrail.models.local.toolbox import Toolbox
from handrail.models.local.writer import Writer

_MOST_CALLS = 16
_MOST_FAILURES = 2


@dataclass(frozen=True)
class Call:
    name: str
    arguments: str
    whole: bool


def calls(history: History, tools: Toolbox, template: ChatTemplate, writer: Writer) -> Iterator[Call]:
    steps = history.current.steps
    if history.current.feedback or any(s.final for s in steps) or sum(s.failed for s in steps[-2:]) >= _MOST_FAILURES:
        return
    text = prompt.for_calls(history, tools, template)
    # The model only knows how to list all calls for a request at once. So the calls that have worked are put
    # in its mouth, and it says whether the list ends there.
    done = template.defuse(markup.calls((step.tool, step.args) for step in steps if not step.failed))
    name = steps[-1].tool if steps and steps[-1].failed else None
    if done and not name and writer.choice(text, [f"{done},", f"{done}]"]).endswith("]"):
        return
    text += f"{done}, " if done else ""
    name = name or _name(text, tools, writer)
    if name not in tools.grammars:
        return

    made = [step.args for step in steps if step.tool == name]
    for _ in range(_MOST_CALLS):
        text += markup.BEFORE_NAME + name + markup.AFTER_NAME
        arguments, more = writer.arguments(text, tools.grammars[name])
        if more is None:
            yield Call(name, arguments, whole=False)
            return
        if (values := json.loads(arguments, strict=False)) in made:
            return
        made.append(values)
        yield Call(name, arguments, whole=True)
        text += f" {template.defuse(arguments)}}}, "
        # Another tool waits for the next reply: it may need this one's result, which the model would invent.
        if not more or _name(text, tools, writer) != name:
            return


def _name(text: str, tools: Toolbox, writer: Writer) -> str:
    options = [f'{name}"' for name in (*tools.names, tools.reply)]
    return writer.choice(text + markup.BEFORE_NAME, options).removesuffix('"')
