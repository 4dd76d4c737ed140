"""The prompt under which the model writes calls, and the one under which it answers.

SmolLM2 learnt to turn a request into calls, and to chat, but never saw a tool's result. So results are shown
as part of the user's turn, and the prompt for an answer offers no tools.
"""

import json
from collections.abc import Sequence
from functools import cache

from handrail.models.guided import markup
from handrail.models.guided.history import Exchange, History, Step
from handrail.models.guided.template import ChatTemplate, Turn
from handrail.prompts import render


def for_calls(history: History, definitions: str, template: ChatTemplate) -> str:
    """The model's score hangs on this being, to the letter, the prompt and the JSON that it was trained with."""
    system = render("guided/calling", tools=template.defuse(definitions))
    own = history.system.replace(render("system"), "").strip()  # Handrail's default says the same in other words
    request = "\n\n".join(filter(None, [_with_results(history.current), history.current.feedback]))
    instructions = Turn("system", f"{system}\n\n{template.defuse(own)}".strip())
    return template.render([instructions, *_defused([*_turns(history.earlier), Turn("user", request)], template)])


def for_answer(history: History, template: ChatTemplate) -> str:
    """Ends with the answer's `opening`."""
    current = history.current
    # The examples stand before the system prompt, or they would show the model that it may be ignored.
    turns = _turns([example for example in _examples() if bool(example.steps) == bool(current.steps)])
    turns += [Turn("system", history.system)] if history.system else []
    turns += [*_turns(history.earlier), Turn("user", _asking_for_answer(current))]
    return template.render(_defused(turns, template)) + opening(history)


def opening(history: History) -> str:
    """The words that an answer has to begin with. Left alone, the model reports a failed call as done."""
    steps = history.current.steps
    for status, words in (("unknown", "guided/opening_unknown"), ("rejected", "guided/opening_rejected")):
        if any(step.status == status for step in steps):
            return render(words)
    return render("guided/opening_failed") if steps and steps[-1].failed else ""


@cache
def _examples() -> list[Exchange]:
    examples = json.loads(render("guided/answer_examples"))
    return [Exchange(each["request"], [Step(**s) for s in each["steps"]], each["answer"]) for each in examples]


def _turns(exchanges: Sequence[Exchange]) -> list[Turn]:
    return [
        turn for each in exchanges for turn in (Turn("user", _asking_for_answer(each)), Turn("assistant", each.answer))
    ]


def _defused(turns: Sequence[Turn], template: ChatTemplate) -> list[Turn]:
    return [Turn(role, template.defuse(content)) for role, content in turns]


def _with_results(exchange: Exchange) -> str:
    if not exchange.steps:
        return exchange.request
    return render("guided/with_results", request=exchange.request, results=_results(exchange.steps))


def _asking_for_answer(exchange: Exchange) -> str:
    several = len({step.tool for step in exchange.steps}) > 1  # or the model reports only the first
    parts = [_with_results(exchange), render("guided/report_all") if several else "", exchange.feedback]
    return "\n\n".join(filter(None, parts))


def _results(steps: Sequence[Step]) -> str:
    return "\n\n".join(
        render(
            "guided/failure" if step.failed else "guided/result",
            tool=step.tool,
            arguments=", ".join(f"{name}={markup.dump(value)}" for name, value in step.args.items()),
            result=step.result,
        )
        for step in steps
    )
