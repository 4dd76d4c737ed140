"""Chooses what comes next: one of the tools, or an answer.

Under the prompt that it was trained with, SmolLM2 calls a tool for many a request that needs none. It chooses
better after worked examples, and better still once it has put the request in English.
"""

from collections.abc import Mapping
from contextlib import closing

from handrail.models.steering import words
from handrail.models.steering.history import Exchange
from handrail.models.steering.sheet import Sheet, is_done, label
from handrail.models.steering.toolbox import Toolbox
from handrail.models.steering.writer import Writer

_LONGEST_THOUGHT = 400
_TO_REPLY = 2.5
"""In a long menu, some tool always looks a little likelier than a plain answer."""
_SAME_START = 12
"""A translation that repeats this many characters of the request shows that it is English already."""


def next_tool(current: Exchange, tools: Toolbox, sheet: Sheet, writer: Writer) -> str | None:
    """None stands for an answer, which is not on offer if there has to be a call."""
    if current.steps:  # without this, it follows a read with whichever tool is most alike
        sheet.thought = f"{label('rest')} {_rest(current, tools, sheet, writer) or label('done')}"
        if is_done(sheet.thought) and not tools.must_call:
            return None
    elif not words.is_english(current.request):
        english = _line(sheet.up_to("english"), writer, current.request[:_SAME_START])
        sheet.thought = f"{label('english')} {english}" if english else ""
    name = _likeliest(sheet.up_to("function"), _leanings(current, tools, sheet), writer)
    return None if name == tools.reply else name


def _leanings(current: Exchange, tools: Toolbox, sheet: Sheet) -> dict[str, float]:
    """What may be chosen, with what is added to the logarithm of its odds. A short menu needs no such help."""
    subject = sheet.thought.partition(":")[2] or current.request[:_LONGEST_THOUGHT]
    shared = words.leanings(subject, tools.stems)
    # A tool that only prepares another is called when that one needs it, or when the request speaks of it.
    leanings = {name: shared[name] for name in tools.names if shared[name] or not tools.is_overview(name)}
    leanings |= {} if tools.must_call else {tools.reply: 0 if words.names_a_file(subject) else _TO_REPLY}
    return dict.fromkeys(leanings, 0) if tools.are_few else leanings


def _rest(current: Exchange, tools: Toolbox, sheet: Sheet, writer: Writer) -> str:
    """What is left to do. The model both overlooks parts of a request and thinks up more, so its words are checked."""
    _, _, english = current.steps[0].thought.partition(label("english"))
    request = " ".join((english or current.request)[:_LONGEST_THOUGHT].split())
    used: set[str] = set()
    for step in current.steps:  # with the arguments, since a clause may also be the text of a mail
        used |= tools.stems.get(step.tool, set()) | words.stems(str(list(step.args.values())))
    if clause := words.left_to_do(request, {verb for name in tools.names for verb in tools.verbs[name]} - used):
        return clause
    rest = _line(sheet.up_to("rest"), writer, label("done"))
    return rest if words.stems(rest) & words.stems(current.request + english) - used else ""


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


def _line(prompt: str, writer: Writer, known: str) -> str:
    """The rest of the line. One that begins as is `known` is not waited for, and counts as empty."""
    text = ""
    with closing(writer.line(prompt)) as pieces:
        for piece in pieces:
            text = (text + piece).lstrip()
            if text.startswith(known):
                return ""
            if len(text) > _LONGEST_THOUGHT:
                break
    return text.strip()
