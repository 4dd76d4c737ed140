"""The forms in which models write calls and thoughts into their text. A new one is a row in one of these tables.

Any marker may wrap any format, since models mix them. No pattern may match more than about 200 characters:
that is how far the scanner looks ahead in a stream.
"""

# ruff: noqa: RUF001  (models really write these characters)

import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

from handrail.base.schema.literals import SURPLUS, Cursor
from handrail.models.parsing import envelopes, pythonic, tags
from handrail.models.parsing.calls import Toolset
from handrail.models.parsing.envelopes import ParsedCalls
from handrail.models.parsing.tags import NAMESPACE


class Evidence(IntEnum):
    """How much a piece of text looks like a call, by itself."""

    NONE = 0
    """It is a call only after a marker."""
    WEAK = 1
    """It could as well be code or a list of tools."""
    LIKELY = 2
    SURE = 3
    """It stands in a model family's own tags."""


@dataclass(frozen=True)
class Format:
    name: str
    head: re.Pattern[str]
    """How a call begins. A group `name` holds the tool's name."""
    read: Callable[[Cursor, re.Match[str], Toolset, bool], ParsedCalls | None]
    """Parses what follows the head. Its flag says that a marker came before. Returns None for mere data."""
    evidence: Evidence
    words: tuple[str, ...] = ()
    """How it may begin a line, other than with a bracket or a tool's name."""


def _deepseek(words: str) -> str:
    """Return the pattern of a DeepSeek token, also with the plain bars and blanks that distilled models write."""
    return "<[|｜]" + words.replace(" ", r"(?:[▁_ ]|\\_)") + "[|｜]>"


MARKERS = [
    (rf"<{NAMESPACE}(?:tool|function)_calls?>", rf"</{NAMESPACE}(?:tool|function)_calls?>"),  # Hermes, Qwen, GLM, …
    (r"<[|｜]{1,2}DSML[|｜]{1,2} ?calls>", r"</[|｜]{1,2}DSML[|｜]{1,2} ?calls>"),  # DeepSeek V4.1
    (_deepseek("tool calls?(?: section)?(?: begin)?"), _deepseek("tool calls?(?: section)? end")),  # and Kimi, Phi
    (r"<\|python_(?:tag|start)\|>", r"<\|python_end\|>"),  # Llama
    (r"\[TOOL_CALLS]", r"\[/TOOL_CALLS]"),  # Mistral
    (r"<start_function_call>", r"<end_function_call>"),  # FunctionGemma
    (r"<\|tool_call>", r"<tool_call\|>"),  # Gemma 4
    (r"<\|tool_call_start\|>", r"<\|/tool_calls?\|>"),  # LFM; Phi's closer
    (r"\[TOOL_REQUEST]", r"\[END_TOOL_REQUEST]"),  # LM Studio's prompt
    (r"<TOOLCALL>", r"</TOOLCALL>"),  # Nemotron
    (r"<\|START_ACTION\|>", r"<\|END_ACTION\|>"),  # Command R
]
"""Tags that say that calls follow, and those that end them."""

WRAPPERS = "tools?|json|response|xml|functions?"
"""Tags that models put around a call, but also around other things."""
FENCES = ("tool_code", "tool_call", "tool_calls", "tool", "function_call")
"""Languages of a code block that make it a marker."""

BARE_THOUGHTS = ("analysisThe ", "analysisWe ", "analysisUser ", "analysisI ", "analysisNeed ")
"""How gpt-oss begins on a server that strips its tokens."""
THOUGHTS = [
    *((f"<{tag}>", f"</{tag}>") for tag in ("think", "thinking", "thought", "seed:think", "scratch_pad")),
    (r"\[THINK]", r"\[/THINK]"),  # Mistral
    (r"<\|channel>thought", r"<channel\|>"),  # Gemma 4
    (r"<\|START_THINKING\|>", r"<\|END_THINKING\|>"),  # Command R
    (r"<\|channel\|>analysis\s?<\|message\|>", r"<\|end\|>|(?=<\|(?:start|channel)\|>)"),  # gpt-oss
    (f"(?:{'|'.join(BARE_THOUGHTS)})", r"assistantfinal|assistant(?=commentary)"),
]
"""How a thought begins and ends."""
ORPHAN_END = r"</(?:seed:)?think>|\[/THINK]"
"""The end of a thought that the prompt began."""

CONTROL = [
    r"<\|(?:im_end|endoftext|end_of_text|eo[tm](?:_id)?|end|return|call|message|observation|user|assistant)\|>",
    r"<\|(?:im_start|start)\|>(?:assistant)?|<\|start_header_id\|>assistant<\|end_header_id\|>",
    r"<\|channel\|>\w{0,12}(?: ?<\|constrain\|>\w{0,12})?|<\|(?:START|END)_RESPONSE\|>",
    r"<end_of_turn>|<turn\|>|<channel\|>|<eos>",
    _deepseek("end of sentence"),
]
"""Tokens that a server should have kept to itself."""

RESULTS = r"<\|?tool_response|<start_function_response>|\[TOOL_RESULTS]|Observation:|✿RESULT✿|" + _deepseek(
    "tool outputs? begin"
)
"""How a model begins to invent the result of its call."""

_NAME = r"(?P<name>[A-Za-z_][\w.:-]{0,100}+)"
_FENCE = re.compile(r"```(?:json|python)?")
_HARMONY = re.compile(
    r"(?:\s?(?:<\|channel\|>\w{1,12}|<\|constrain\|>|json|code|commentary)){0,5}\s?(?:<\|message\|>)?"
)
_NO_ARGUMENTS = re.compile("|".join([r"<\|call\|>", *(closer for _, closer in MARKERS)]))


def _named(cursor: Cursor, head: re.Match[str], tools: Toolset, marked: bool) -> ParsedCalls:
    """Parse a call whose head holds the name, and whose arguments follow as one value or in a code block."""
    name = head["name"]
    if cursor.peek(_NO_ARGUMENTS):
        return [(name, {})]
    fenced = cursor.accept(_FENCE)
    if cursor.skip("tool_call("):  # ChatGLM3
        arguments = pythonic.arguments(cursor, name, tools)
    elif cursor.peek(re.compile("[{]")):
        arguments = cursor.value(words=head[0].startswith("call:"))
    else:
        raise cursor.missing("the arguments")
    if fenced:
        cursor.accept(SURPLUS)
        cursor.skip("```")
    return [(name, arguments)]


def _harmony(cursor: Cursor, head: re.Match[str], tools: Toolset, marked: bool) -> ParsedCalls:
    cursor.take(_HARMONY)
    return _named(cursor, head, tools, marked)


def _gemma(cursor: Cursor, head: re.Match[str], tools: Toolset, marked: bool) -> ParsedCalls:
    if cursor.skip("("):
        return [(head["name"], pythonic.arguments(cursor, head["name"], tools))]
    return _named(cursor, head, tools, marked)


_SEPARATOR = rf"(?:{_deepseek('tool sep')}|<\|tool_call_argument_begin\|>|(?:\[CALL_ID]\w{{1,40}})?\[ARGS])"
_TAG = rf"""<{NAMESPACE}(?:function=|(?:function|invoke) name=)["']?(?P<name>[^\s<>"'{{]{{0,100}})["']? ?>?"""
_TO = rf"(?:<\|channel\|>\w{{1,12}} ?to=|(?:commentary )?to=(?=functions\.)){_NAME}"
_REACT = rf"Action: ?{_NAME}\s{{1,4}}Action Input:"
_EARLY_QWEN = rf"✿FUNCTION✿: ?{_NAME}\s{{1,4}}✿ARGS✿:"

FORMATS = [
    Format("tags", re.compile(_TAG), tags.read_function, Evidence.SURE),
    Format("harmony", re.compile(_TO), _harmony, Evidence.SURE, ("to=functions.", "commentary to=")),
    Format("Gemma", re.compile(rf"call:{_NAME}(?= ?[{{(<])"), _gemma, Evidence.LIKELY, ("call:",)),
    Format("ReAct", re.compile(_REACT), _named, Evidence.LIKELY, ("Action:",)),
    Format("early Qwen", re.compile(_EARLY_QWEN), _named, Evidence.SURE, ("✿FUNCTION✿",)),
    Format("DeepSeek", re.compile(rf"function{_SEPARATOR}{_NAME}"), _named, Evidence.NONE),
    Format("name and JSON", re.compile(rf"{_NAME} ?{_SEPARATOR}"), _named, Evidence.LIKELY),
    Format("GLM", re.compile(rf"{_NAME}(?=\s{{0,8}}(?:<arg_key>|</tool_call>))"), tags.read_pairs, Evidence.LIKELY),
    Format("Python", re.compile(rf"\[\s{{0,40}}{_NAME}\("), pythonic.read_list, Evidence.LIKELY),
    Format("Python", re.compile(rf"(?:print\()?{_NAME}\("), pythonic.read_one, Evidence.WEAK, ("functions.",)),
    Format("name and JSON", re.compile(rf"{_NAME}(?=\s{{0,8}}(?:\{{|```))"), _named, Evidence.WEAK),
    Format("JSON", re.compile(r"\{|\[(?=\s{0,40}[{\]])"), envelopes.read, Evidence.LIKELY),
]
"""The first whose head matches is read."""
