"""Chooses what comes next: one of the tools, or an answer.

Under the prompt that it was trained with, SmolLM2 calls a tool for many a request that needs none. It chooses
better after worked examples, and better still once it has put the request in English.
"""

from collections.abc import Mapping
from contextlib import closing

from handrail.models.guided import words
from handrail.models.guided.history import Exchange
from handrail.models.guided.sheet import Sheet, is_done, label
from handrail.models.guided.toolbox import Toolbox
from handrail.models.guided.writer import Writer

_LONGEST_THOUGHT = 400
_TO_REPLY = 2.5
"""In a long menu, some tool always looks a little likelier than a plain answer."""
_SAME_START = 12
"""A translation that repeats this many characters of the request shows that it is English already."""


def next_tool(current: Exchange, tools: Toolbox, sheet: Sheet, writer: Writer) -> str | None:
    """None stands for an answer, which is not on offer if there has to be a call."""
    if current.steps:  # without this, it follows a read with whichever tool is most alike
        rest = _unbegun(current, tools)
        sheet.thought = (
            f"{label('rest')} {rest}" if rest else _thought("rest", sheet, writer, label("done"), label("done"))
        )
        if is_done(sheet.thought) and not tools.must_call:
            return None
    elif not words.is_english(current.request):
        sheet.thought = _thought("english", sheet, writer, current.request[:_SAME_START], "")
    name = _likeliest(sheet.up_to("function"), _leanings(current, tools, sheet), writer)
    return None if name == tools.reply else name


def _leanings(current: Exchange, tools: Toolbox, sheet: Sheet) -> dict[str, float]:
    """What may be chosen, with what is added to the logarithm of its odds. A short menu needs no such help."""
    subject = sheet.thought.partition(":")[2] or current.request[:_LONGEST_THOUGHT]
    shared = words.leanings(subject, tools.stems)
    # A tool that only prepares another is called when that one needs it, or when the request speaks of it.
    leanings = {name: shared[name] for name in tools.names if shared[name] or not tools.is_overview(name)}
    leanings |= {} if tools.must_call else {tools.reply: _TO_REPLY}
    return dict.fromkeys(leanings, 0) if tools.are_few else leanings


def _unbegun(current: Exchange, tools: Toolbox) -> str:
    """A part of the request that names what an unused tool does. The model is quick to say that nothing is left."""
    used = {step.tool for step in current.steps}
    verbs = {verb for name in tools.names if name not in used for verb in tools.verbs[name]}
    for step in current.steps:  # a clause may also be the text of a mail
        verbs -= tools.stems.get(step.tool, set()) | words.stems(str(list(step.args.values())))
    _, _, english = current.steps[0].thought.partition(label("english"))
    return words.left_to_do(" ".join((english or current.request)[:_LONGEST_THOUGHT].split()), verbs)


def _likeliest(prompt: str, leanings: Mapping[str, float], writer: Writer) -> str:
    """Follows the model a token at a time, until one name is left. If it writes none of them, the last counts."""
    left, written = {f" {name}\n": name for name in leanings}, ""
    while len(left) > 1:
        scores = {
            token: max(fitting) - doubt
            for token, doubt in writer.rivals(prompt + written).items()
            if token.strip(" ")
            if (fitting := [leanings[name] for text, name in left.items() if text.startswith(written + token)])
        }
        if not scores:
            break
        written += max(scores, key=scores.__getitem__)
        left = {text: name for text, name in left.items() if text.startswith(written)}
        if all(text.startswith(f"{written}_") for text in left):
            written += "_"
    return [*left.values()][-1]


def _thought(name: str, sheet: Sheet, writer: Writer, known: str, instead: str) -> str:
    """A line of the model's. One that begins as is `known` is not waited for, and has `instead` for its text."""
    text = ""
    with closing(writer.line(sheet.up_to(name))) as pieces:
        for piece in pieces:
            text = (text + piece).lstrip()
            if text.startswith(known):
                text = instead
                break
            if len(text) > _LONGEST_THOUGHT:
                break
    return f"{label(name)} {text.strip()}" if text else ""
