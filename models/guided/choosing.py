"""Chooses what comes next: one of the tools, or an answer.

Under the prompt that it was trained with, SmolLM2 calls a tool for many a request that needs none. It chooses
better when it continues a list of worked examples, and better still once it has put the request in English.
"""

from collections.abc import Callable
from contextlib import closing

from handrail.models.guided.history import Exchange, History
from handrail.models.guided.template import ChatTemplate, Turn
from handrail.models.guided.toolbox import Toolbox
from handrail.models.guided.writer import Writer
from handrail.prompts import render

# Characters. The choice hangs on how a text begins and ends, and the middle would only cost time.
_REQUEST, _RESULT = 400, 200
_SAME_START = 12
"""A translation that repeats this many characters of the request shows that it is English already."""


def next_tool(
    history: History, tools: Toolbox, template: ChatTemplate, writer: Writer, *, must: bool = False
) -> str | None:
    """None stands for an answer, which is not on offer if there `must` be a call."""
    safe = template.defuse
    task = render("guided/choosing", tools=safe(tools.menu), reply=tools.reply)
    system = [Turn("system", safe(history.system))] if history.system else []
    text = template.render([*system, Turn("user", task)]) + render("guided/choosing_examples", reply=tools.reply)
    function = render("guided/choosing_function")
    for exchange in history.earlier:
        request = safe(_line(exchange.request, _REQUEST))
        text += f"\n\n{render('guided/choosing_request', request=request)} {request}\n"
        text += f"{_steps(exchange, safe)}{function} {tools.reply}"

    request = safe(_line(history.current.request, _REQUEST))
    text += f"\n\n{render('guided/choosing_request', request=request)}"
    text += f" {safe(_line_after(text, writer, 2 * len(request), request) or request)}\n{_steps(history.current, safe)}"
    if history.current.steps:  # without this, it follows a read with whichever tool is most alike
        text += render("guided/choosing_rest")
        text += f" {safe(_line_after(text, writer, len(request)))}\n"
    options = [f" {name}\n" for name in (tools.names if must else (*tools.names, tools.reply))]
    name = writer.choice(text + function, options).strip()
    return None if name == tools.reply else name


def _line_after(prompt: str, writer: Writer, most: int, original: str = "") -> str:
    """The rest of the line. If that sets out to copy `original`, the model is spared the work."""
    line = ""
    with closing(writer.line(prompt)) as pieces:
        for piece in pieces:
            line = (line + piece).lstrip()
            if original and line[:_SAME_START] == original[:_SAME_START]:
                return original
            if len(line) > most:
                break
    return line.strip()


def _steps(exchange: Exchange, safe: Callable[[str], str]) -> str:
    return "".join(
        safe(render("guided/choosing_step", tool=step.tool, result=_line(step.result, _RESULT))) + "\n"
        for step in exchange.steps
    )


def _line(text: str, most: int) -> str:
    """On one line, a text cannot pass for a line of the list."""
    text = " ".join(text.split())
    return text if len(text) <= most else f"{text[: most // 2]} … {text[-most // 2 :]}"
