"""The one prompt that every step continues: the tools, a list of worked examples, and the conversation as more of them.

Ollama caches a single prompt, and a CPU reads slowly. So a step only appends to what the step before has read and
written. SmolLM2 never saw a tool's result in training, and learns from the examples what to do with one. It follows
a list far better than the same examples as turns of a chat.
"""

from functools import cache
from itertools import groupby

from handrail.models.steering import markup, results, words
from handrail.models.steering.history import Exchange, History
from handrail.models.steering.template import ChatTemplate, Turn
from handrail.models.steering.toolbox import Toolbox
from handrail.prompts import render

_SHORT = 100
"""Characters of a result that can be said as it is."""
_FAR = 150
"""Characters of results after which the model has lost sight of the request, and is reminded of it."""
_LONG = 400
"""Characters. Of a longer request or result, a choice and a reminder have only the ends."""


class Sheet:
    def __init__(self, history: History, tools: Toolbox, template: ChatTemplate, *, drafts: bool) -> None:
        """With `drafts`, it opens with the prompt that SmolLM2 was trained with, which holds the whole schemas."""
        self._history, self._tools, self._template = history, tools, template
        self._current = history.current
        self._own = history.system.replace(render("system"), "").strip()  # the examples show what that default says
        self.drafts = drafts
        self.thought = ""
        """The line with which the model has begun this reply."""

    def for_draft(self) -> str:
        """The model's score hangs on this being, to the letter, what it was trained with."""
        return self._render(Turn("user", self._current.request))

    def up_to(self, name: str) -> str:
        """Ends with the label of a line that is part of the choice. That hangs on the ends of a long text alone."""
        return self._list(self._so_far(whole=False) + _ended(self.thought) + label(name))

    def for_call(self, tool: str) -> str:
        return self._list(
            self._so_far(whole=True) + _ended(_kept(self.thought)) + self._before_call(tool, self._current)
        )

    def for_sql(self) -> str:
        """Ends within a block of code. There the model writes far better SQL than within a string of JSON."""
        return f"{self._chat(render('guided/sql'))}{markup.FENCE}sql\n"

    def for_answer(self) -> tuple[str, tuple[str, ...]]:
        """With the texts at which the answer is over.

        In the list the model reports well what it did. It reads, explains and keeps to a user's prompt only in a chat.
        """
        if self._needs_chat:
            return self._chat(), ()
        ends = tuple(f"\n{text}" for text in _labels().values() if text.endswith(":") and text != label("note"))
        lines = self._so_far(whole=False) + _ended(self.thought) + self._before_answer(self._current, self.thought)
        return self._list(lines), ends

    @property
    def _needs_chat(self) -> bool:
        current = self._current
        if not current.steps or current.feedback:
            return True
        last, is_chain = current.steps[-1], len({step.tool for step in current.steps}) > 1
        if self._own and not is_chain:
            return True
        if last.failed or (results.is_data(last.result) and len(results.plain(last.result)) <= _LONG):
            return False
        return len(last.result) > (_SHORT if words.asks(current.request) else _LONG if is_chain else _FAR)

    def _chat(self, task: str = "") -> str:
        current = self._current
        shown = (
            render(
                "guided/failure" if step.failed else "guided/result", tool=step.tool, result=results.gist(step.result)
            )
            for step in current.steps
        )
        request = Turn("user", _joined(*shown, current.request, current.feedback, task))
        is_question = current.request.rstrip().endswith("?")  # the longer it goes on, the more it makes up
        brief = render("guided/from_results") if current.steps else render("guided/to_question") if is_question else ""
        if self._has_list:
            system = Turn("system", self._own or f"{render('guided/assistant')} {'' if task else brief}".strip())
            return self._render(self._task(), Turn("assistant", self._earlier()), system, request)
        pairs = [paragraph.split("\n") for paragraph in render("guided/small_talk").split("\n\n")]
        said = [[each.request, each.answer] for each in self._history.earlier]
        # The examples stand before the system prompt, or they would show the model that it may be ignored.
        return self._render(*_turns(pairs), Turn("system", self._history.system), *_turns(said), request)

    @property
    def _has_list(self) -> bool:
        return bool(self._tools.menu) or any(each.steps for each in (*self._history.earlier, self._current))

    def _render(self, *turns: Turn) -> str:
        safe = self._template.defuse
        opening = [Turn("system", self._opening())] if self._has_list else []
        every = [*opening, *(Turn(role, safe(text)) for role, text in turns)]
        return self._template.render([turn for turn in every if turn.content or turn.role != "system"])

    def _opening(self) -> str:
        safe = self._template.defuse
        calling = render("guided/calling", tools=safe(self._tools.definitions)) if self.drafts else ""
        return _joined(calling, safe(self._own))

    def _task(self) -> Turn:
        return Turn("user", render("guided/task", tools=self._tools.menu, reply=self._tools.reply))

    def _list(self, latest: str) -> str:
        return self._render(self._task()) + self._template.defuse(f"{self._earlier()}\n\n{latest}")

    def _earlier(self) -> str:
        entries = (
            f"{self._entry(each, whole=True)}{_ended(_kept(each.thought))}"
            f"{self._before_answer(each, each.thought)} {_indented(each.answer)}"
            for each in self._history.earlier
        )
        return "\n\n".join([render("guided/examples", reply=self._tools.reply), *entries])

    def _so_far(self, *, whole: bool) -> str:
        note = _line("note", self._current.feedback) if self._current.feedback else ""
        return self._entry(self._current, whole=whole) + note

    def _entry(self, exchange: Exchange, *, whole: bool) -> str:
        text = _line("request", exchange.request if whole else _clipped(exchange.request))
        for (reply, tool), same in groupby(exchange.steps, lambda step: (step.reply, step.tool)):
            steps = list(same)
            calls = ", ".join(markup.call(tool, step.args) for step in steps)
            shown = (results.gist(step.result) if whole else _brief(step.result) for step in steps)
            lines = "".join(_line("result", result) for result in shown)
            text += f"{_ended(_kept(steps[0].thought))}{self._before_call(tool, exchange)} [{calls}]\n{lines}"
            text += _reminder(exchange) if len(lines) > _FAR or reply != exchange.steps[0].reply else ""
        return text

    def _before_call(self, tool: str, exchange: Exchange) -> str:
        takes = self._tools.takes(tool, label("optional"))
        return _line("function", tool) + (_line("takes", takes) if takes else "") + _reminder(exchange) + label("call")

    def _before_answer(self, exchange: Exchange, thought: str) -> str:
        if exchange.steps and (not thought or is_done(thought)):
            return ("" if thought else _line("rest", label("done"))) + label("answer")
        return _line("function", self._tools.reply) + label("answer")


def opening(history: History) -> str:
    """The words that an answer has to begin with. Left alone, the model reports a failed call as done."""
    steps = history.current.steps
    for status, template in (("unknown", "guided/opening_unknown"), ("rejected", "guided/opening_rejected")):
        if any(step.status == status for step in steps):
            return render(template)
    return render("guided/opening_failed") if steps and (steps[-1].failed or steps[-1].then) else ""


def is_done(thought: str) -> bool:
    return thought == f"{label('rest')} {label('done')}"


def label(name: str) -> str:
    return _labels()[name]


@cache
def _labels() -> dict[str, str]:
    return dict(line.split(" ", 1) for line in render("guided/labels").splitlines())


def _turns(pairs: list[list[str]]) -> list[Turn]:
    return [turn for request, answer in pairs for turn in (Turn("user", request), Turn("assistant", answer))]


def _line(name: str, text: str) -> str:
    return f"{label(name)} {_indented(text)}\n"


def _indented(text: str) -> str:
    """So that a text's own lines cannot pass for lines of the list."""
    return "\n ".join(text.strip().splitlines())


def _reminder(exchange: Exchange) -> str:
    return _line("asked", _clipped(exchange.request))


def _kept(thought: str) -> str:
    """A translation is for the choice alone. With it in view, the model would translate the text of a mail."""
    return "" if thought.startswith(label("english")) else thought


def _ended(line: str) -> str:
    return f"{line}\n" if line else ""


def _joined(*paragraphs: str) -> str:
    return "\n\n".join(filter(None, paragraphs))


def _brief(result: str) -> str:
    return _clipped(results.plain(result))


def _clipped(text: str) -> str:
    return text if len(text) <= _LONG else f"{text[: _LONG // 2]} … {text[-_LONG // 2 :]}"
