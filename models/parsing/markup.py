"""Reads one stretch of call markup: markers, the calls between them, and a code block around it all."""

import json
import re
from dataclasses import dataclass, field

from handrail.base.schema.literals import SURPLUS, Cursor, ParseError
from handrail.models.parsing import envelopes
from handrail.models.parsing.calls import RawCall, Toolset
from handrail.models.parsing.formats import CONTROL, FENCES, FORMATS, MARKERS, WRAPPERS, Evidence, Format

OPENER = re.compile("|".join(opener for opener, _ in MARKERS))
CLOSER = re.compile("|".join(closer for _, closer in MARKERS))
WRAPPER = re.compile(rf"<(?:{WRAPPERS})>")
FENCE = re.compile(r"(`{3,9}|~{3,9})([\w+-]{0,20})|(``?)")

_FILLER = re.compile("|".join([r"(?!<\|channel\|>)(?:" + "|".join(CONTROL) + ")", rf"</(?:{WRAPPERS}|s)>", ";"]))
_SURPLUS = re.compile(rf"{SURPLUS.pattern}|,(?=\s{{0,40}}[{{<])")
_MORE_KEYS = re.compile(r"""[}\]]{0,8},\s{0,40}["'][^"'\n]{1,64}["']\s{0,4}:""")
_LEFTOVER = re.compile(r"""[,:}\]]|["']\w""")
_WORDS = re.compile(r" {1,4}[^\W\d]\w{0,40}(?: \w|[.,;:!?](?:\s|\Z))|[.,;:!?)\"']| {0,4}[^\x00-\x7f✿]")
_FENCE_INSIDE = re.compile(r"```(?:json|python|xml)(?=\s)|```(?=\s{1,8}(?:</|[{\[]))")
_COMMA = re.compile(r",(?=\s{0,40}(?:\{|[\w.]{1,100}\())")
_CODE = ("python", "py", "js", "javascript", "ts", "typescript")


@dataclass
class Markup:
    end: int
    """Where it ends or, if it is broken, where that showed."""
    calls: list[RawCall] = field(default_factory=list)
    evidence: Evidence = Evidence.NONE
    broken: bool = False
    fence: str = ""
    """The code block that is still open at `end`."""
    core: str = ""
    """Its text, without a code block's fences."""


def begins(text: str, position: int, tools: Toolset) -> bool:
    """Whether markup may begin here. It looks only at the first characters."""
    if OPENER.match(text, position) or WRAPPER.match(text, position):
        return True
    match _format_at(text, position):
        case form, _ if form.read is envelopes.read:
            return envelopes.may_begin(text, position, tools)
        case form, head:
            return form.evidence > Evidence.WEAK or bool(tools.resolve(head["name"]))
    return False


def read_markup(cursor: Cursor, tools: Toolset) -> Markup:
    """Parse the markup at the cursor, and leave the cursor at the last position that was examined."""
    fence = cursor.take(FENCE)
    language = (fence[2] or "").lower() if fence else ""
    reader = _Reader(cursor, tools, marked=language in FENCES)
    markup = reader.read()
    if not fence:
        return markup
    markup.fence = fence[1] or fence[3]
    if language not in FENCES:
        markup.evidence = min(markup.evidence, Evidence.WEAK if language in _CODE else Evidence.LIKELY)
    if markup.broken:
        return markup
    if cursor.position == reader.next and (cursor.skip(markup.fence) or cursor.at_end):
        markup.end, markup.fence = cursor.position, ""
        while cursor.accept(_FILLER) or cursor.accept(CLOSER):
            markup.end = cursor.position
    else:  # the block holds other things too
        markup.evidence = Evidence.NONE
    return markup


class _Reader:
    def __init__(self, cursor: Cursor, tools: Toolset, marked: bool) -> None:
        self._cursor, self._tools = cursor, tools
        self._markup = Markup(cursor.position, evidence=Evidence.SURE if marked else Evidence.NONE)
        self._inside = self._expects_call = marked
        """A marker is open; and no call has followed it yet."""
        self._name = ""
        self._form: Format | None = None
        self.next = cursor.position
        """Where the piece begins that is being read."""

    def read(self) -> Markup:
        cursor, markup, start = self._cursor, self._markup, self._cursor.position
        try:
            while self._piece():
                markup.end = cursor.position
        except ParseError as error:
            self._record_fault(str(error))
        if not markup.calls and markup.evidence == Evidence.NONE:  # data, in which nothing is a call
            markup.end = max(markup.end, cursor.position)
        markup.core = cursor.text[start : markup.end]
        return markup

    def _piece(self) -> bool:
        cursor, markup = self._cursor, self._markup
        ended = cursor.at_end
        self.next, self._name, self._form = cursor.position, "", None
        if Evidence.NONE < markup.evidence < Evidence.SURE and cursor.peek(OPENER):
            return False  # the tags do not vouch for what stands before them
        if cursor.take(OPENER):
            if not markup.calls and _WORDS.match(cursor.text, cursor.position):  # a sentence about the tag
                markup.evidence = Evidence.NONE
                return False
            self._inside = self._expects_call = True
            markup.evidence = Evidence.SURE
            return True
        if cursor.take(WRAPPER) or (markup.calls and cursor.accept(_FENCE_INSIDE if self._inside else _COMMA)):
            return True
        if self._expects_call and cursor.take(_FENCE_INSIDE):
            return True
        if not ended and (found := _format_at(cursor.text, cursor.position)):
            return self._calls(*found)
        if self._expects_call:
            raise cursor.missing("a call")
        if markup.evidence and cursor.take(CLOSER):
            self._inside, markup.evidence = False, Evidence.SURE
            return True
        if markup.evidence and (cursor.take(_FILLER) or cursor.take(_SURPLUS if self._inside else SURPLUS)):
            return True
        if markup.calls and cursor.peek(_LEFTOVER if self._inside else _MORE_KEYS):  # a brace closed it early
            self._name = markup.calls.pop().name
            raise cursor.missing("the end of the call")
        return False

    def _calls(self, form: Format, head: re.Match[str]) -> bool:
        cursor, markup, tools = self._cursor, self._markup, self._tools
        self._form, self._name = form, head.groupdict().get("name", "")
        marked = self._expects_call or form.evidence == Evidence.SURE or (self._inside and not self._name)
        if not marked and form.evidence < Evidence.LIKELY and not tools.resolve(self._name):
            return False
        cursor.position = head.end()
        found = form.read(cursor, head, tools, marked)
        if found is None or not (found or marked):
            return False
        known = all(tools.resolve(name) for name, _ in found)
        evidence = Evidence.SURE if marked else form.evidence if known else Evidence.WEAK
        markup.evidence, self._expects_call = max(markup.evidence, evidence), False
        repairs = (f"read from the reply's text ({form.name})",)
        markup.calls += [RawCall(None, name, _as_json(given), repairs, whole=marked) for name, given in found]
        return True

    def _record_fault(self, fault: str) -> None:
        cursor, markup, form = self._cursor, self._markup, self._form
        text = cursor.text[self.next : cursor.position + 40]
        name = self._name or envelopes.name_in(text)
        if form and (form.evidence == Evidence.SURE or self._tools.resolve(name)):
            markup.evidence = max(markup.evidence, form.evidence)
        elif form and not self._inside:
            return
        markup.calls.append(RawCall(None, name, text, fault=fault))
        markup.end, markup.broken = cursor.position, True


def _format_at(text: str, position: int) -> tuple[Format, re.Match[str]] | None:
    return next(((form, head) for form in FORMATS if (head := form.head.match(text, position))), None)


def _as_json(arguments: object) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
