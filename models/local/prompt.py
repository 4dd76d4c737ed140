"""The two prompts: one under which the model writes calls, and one under which it answers.

SmolLM2 learnt to turn a request into calls, and to chat, but never saw a tool's result. So results are shown
as part of the user's turn, and the prompt for an answer does not mention tools at all.
"""

from collections.abc import Sequence

from handrail.models.local import markup
from handrail.models.local.history import Exchange, History, Step
from handrail.models.local.template import ChatTemplate, Turn
from handrail.models.local.toolbox import Toolbox
from handrail.prompts import render


def for_calls(history: History, tools: Toolbox, template: ChatTemplate) -> str:
    """Ends where the list of calls is open."""
    safe = template.defuse
    system = render("local/calling", tools=safe(tools.listing))
    turns = [Turn("system", f"{system}\n\n{safe(history.system)}".strip())]
    no_call = markup.OPEN + markup.calls([(tools.reply, {})]) + markup.CLOSE
    for example in render("local/reply_examples").splitlines():
        turns += [Turn("user", example), Turn("assistant", no_call)]
    for exchange in history.earlier:
        turns += [Turn("user", safe(_with_results(exchange))), Turn("assistant", safe(exchange.answer))]
    turns.append(Turn("user", safe(_with_results(history.current))))
    return template.render(turns) + markup.OPEN


def for_answer(history: History, template: ChatTemplate) -> str:
    turns = [Turn("system", history.system)] if history.system else []
    for exchange in history.earlier:
        turns += [Turn("user", _asking_for_answer(exchange)), Turn("assistant", exchange.answer)]
    turns.append(Turn("user", f"{_asking_for_answer(history.current)}\n\n{history.current.feedback}".strip()))
    return template.render([Turn(role, template.defuse(content)) for role, content in turns])


def _with_results(exchange: Exchange) -> str:
    if not exchange.steps:
        return exchange.request
    return render("local/go_on", request=exchange.request, results=_results(exchange.steps))


def _asking_for_answer(exchange: Exchange) -> str:
    if not exchange.steps:
        return exchange.request
    template = "local/report_failure" if exchange.steps[-1].failed else "local/report"
    return render(template, request=exchange.request, results=_results(exchange.steps))


def _results(steps: Sequence[Step]) -> str:
    return "\n\n".join(
        render(
            "local/failure" if step.failed else "local/result",
            tool=step.tool,
            arguments=", ".join(f"{name}={markup.dump(value)}" for name, value in step.args.items()),
            result=step.result,
        )
        for step in steps
    )
