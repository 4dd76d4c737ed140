"""Divides a reply's text into prose, thoughts and calls, in one pass, whole or piece by piece.

Two things are calls: a reply that has nothing else, and a call in a family's own tags outside quotation and code.
Nothing is decided until the text that it depends on has come, so the pieces make no difference.
"""

# ruff: noqa: RUF001  (models really write these characters)

import re
from dataclasses import replace
from functools import cached_property

from handrail.base.schema.literals import Cursor
from handrail.models.parsing import formats
from handrail.models.parsing.calls import RawCall, Toolset
from handrail.models.parsing.formats import BARE_THOUGHTS, ORPHAN_END, THOUGHTS, Evidence
from handrail.models.parsing.markup import CLOSER, FENCE, OPENER, Markup, begins, read_markup
from handrail.models.parsing.quotations import Quotations, is_quoted
from handrail.models.parsing.text_buffer import MAX_TAG_LENGTH, NeedMoreText, TextBuffer

_AFTER, _LOOKAHEAD = 200, 300
"""In characters: the prose that counts after markup, and more than that or any pattern takes."""

_TRIGGER = re.compile(r"[<\[{`\n:]")
_VISIBLE = re.compile(r"\S")
_UNFINISHED = re.compile(
    r"""(?:<(?:[/|｜A-Za-z][^<>\n]{0,40})?|<\|channel\|?>.{0,40}|`+|~+|\[/?[A-Z_]{0,12}|\[\s{0,40}[\w.:-]{0,101}"""
    r"""|(?:\[\s{0,40})?\{\s{0,40}["']?[\w.-]{0,64}["']?\s{0,4}"""
    r"""(?::\s{0,4}(?:(?:["'][^"'\n]{0,64}["']?|\d{1,20})(?:,\s{0,40}["']?[\w.-]{0,64}["']?\s{0,4})?)?)?)\Z"""
)
_THOUGHTS = [(re.compile(opener), re.compile(closer)) for opener, closer in THOUGHTS]
_ORPHAN_END = re.compile(ORPHAN_END)
_LATE_END = re.compile(rf"\n(?:{ORPHAN_END})")
_CONTROL = re.compile("|".join([*formats.CONTROL, CLOSER.pattern]))
_TOKEN = re.compile("|".join([*(opener for opener, _ in THOUGHTS), ORPHAN_END, _CONTROL.pattern]))
_OPENED = re.compile(rf"(?:{OPENER.pattern})\s*\Z")
_RESULT = re.compile(formats.RESULTS)
_AFTER_NAME = re.compile(r"[\w.-]{1,101}(?:[({\[<]|\s{1,8}(?:[{`<]|\Z))")
_WORD = re.compile(r"\S{1,160}\s{0,8}\Z")
_MID_SENTENCE = re.compile(r"[a-z,] \Z")
_BETWEEN_SENTENCES = re.compile(r"(?:[.!?。] *|[^:：\s][ \t\r]*\n\s*)\Z")
_LINE_END = re.compile(r"(?=\n)")
_WORDS = tuple(word for form in formats.FORMATS for word in form.words)


class Scanner(TextBuffer):
    def __init__(
        self, tools: Toolset, quotations: Quotations, *, untagged: bool = True, in_thought: bool = False
    ) -> None:
        """Without `untagged`, only calls in tags count. With `in_thought`, only one at the very end does."""
        super().__init__(self._line)
        self.calls: list[RawCall] = []
        self.retracted = False
        """Prose that was passed on has turned out to be a thought."""
        self._tools, self._quotations, self._in_thought = tools, quotations, in_thought
        self._untagged = untagged
        self._until = _LINE_END
        """What ends the quotation or thought that is being read."""
        self._thought: list[str] = []
        self._shown = False
        """Markup has been passed on as prose since the last call, so a closing tag may belong to it."""
        self._has_thought = self._cut_off = self._invented = False

    @property
    def prose(self) -> str:
        text = "".join(self._prose)
        return text.rstrip() if self.calls else text

    @property
    def open_thought(self) -> str:
        """A thought that has not ended."""
        return "".join(self._thought)

    @property
    def has_other_text(self) -> bool:
        """Whether anything but finished thoughts stands beside the calls."""
        return bool(self._prose or self._thought or self._invented)

    def finish(self, piece: str = "", *, cut_off: bool = False) -> None:
        self._pieces.append(piece)
        self._ended, self._cut_off = True, cut_off
        self._scan()
        if self._thought and not cut_off:
            rest = Scanner(self._tools, self._quotations, untagged=False, in_thought=True)
            rest.finish(self.open_thought)
            self.calls += rest.calls

    def _line(self) -> None:
        """The state at the beginning of a line, or after a colon or markup."""
        text, at = self._text, self._at
        if text[at].isspace():
            return self._emit(_visible(text, at))
        if text[at] == "\ufeff":
            return self._skip(at + 1)
        if text[at] == ">":
            return self._quote(at + 1, _LINE_END)
        if text[at] == "~":
            return self._bracket()
        start = text[at : at + 130]
        if len(start) < 130 and not self._ended and any(word.startswith(start) for word in self._words):
            raise NeedMoreText
        if start.startswith(BARE_THOUGHTS) and not self._prose:
            return self._bracket()
        if self._tools.schemas and (start.startswith(_WORDS) or self._is_callee(start)):
            return self._markup()
        self._step = self._plain

    def _is_callee(self, start: str) -> bool:
        if not start.startswith(self._words):
            return False
        if not self._ended and re.fullmatch(r"[\w.-]{1,101}", self._text[self._at : self._at + 102]):
            raise NeedMoreText
        return bool(_AFTER_NAME.match(self._text, self._at))

    def _plain(self) -> None:
        found = _TRIGGER.search(self._text, self._at)
        self._emit(found.start() if found else len(self._text))
        if found and found[0] in "\n:":
            self._emit(found.end())
            self._step = self._line
        elif found:
            self._bracket()

    def _bracket(self) -> None:
        text, at = self._text, self._at
        if self._is_unfinished(at):
            return self._skip(len(text))
        if fence := FENCE.match(text, at):
            return self._code(fence)
        token = _TOKEN.match(text, at)
        if token:
            self._need(token.end() + 2)
        if self._tools.schemas and begins(text, at, self._tools):
            return self._markup()
        if token:
            return self._token(token)
        self._emit(at + 1)
        self._step = self._plain

    def _is_unfinished(self, at: int) -> bool:
        """Wait while the text ends in what may become markup. Return True if the reply was cut off there."""
        if len(self._text) - at > 2 * _LOOKAHEAD or not _UNFINISHED.match(self._text, at):
            return False
        self._need(len(self._text) + 1)
        return self._cut_off and self._text[at] in "<[{"

    def _token(self, token: re.Match[str]) -> None:
        if token[0].startswith("<|"):  # it may be the beginning of a longer one
            self._need(self._at + MAX_TAG_LENGTH)
        closer = next((closer for opener, closer in _THOUGHTS if opener.fullmatch(token[0])), None)
        orphan = _ORPHAN_END.match(token[0])
        if _is_mention(self._before, self._text[token.end() : token.end() + 2]):
            is_prose = True
        elif closer:
            is_prose = not (token[0].startswith("<|") or not self._prose or _BETWEEN_SENTENCES.search(self._before))
        elif orphan:
            is_prose = self._has_thought and self._shown
        else:
            is_prose = bool(CLOSER.match(token[0])) and (self._shown or not self._tools.schemas)
        if is_prose:
            self._emit(token.end())
            self._shown, self._step = True, self._plain
        else:
            self._skip(token.end())
            if closer and not self._in_thought:
                self._step, self._until = self._think, closer
            elif orphan and not self._has_thought:
                self._retract()
        self._has_thought |= bool(closer)

    def _retract(self) -> None:
        """Discard the prose and calls so far, which have turned out to be part of a thought."""
        self.retracted = self._passed > 0
        self._has_thought, self._shown, self._before, self._passed = True, False, "", 0
        self._prose, self.calls, self._invented = [], [], False

    def _think(self) -> None:
        if end := self._until.search(self._text, self._at):
            self._thought.clear()
            return self._skip(end.end())
        self._thought.append(self._consume())

    def _code(self, fence: re.Match[str]) -> None:
        """Read a code block, or a span of code. Only a block or a whole reply can be a call."""
        text, mark = self._text, fence[1] or fence[3]
        if self._tools.schemas and (fence[1] or not self._prose):
            cursor = Cursor(text, fence.end())
            if cursor.at_end or _UNFINISHED.match(text, cursor.position) or _WORD.match(text, cursor.position):
                self._need(len(text) + 1)
            if fence[2] in formats.FENCES or begins(text, cursor.position, self._tools):
                return self._markup()
        self._quote(fence.end(), _closing(mark))

    def _quote(self, end: int, until: re.Pattern[str]) -> None:
        self._emit(end)
        self._step, self._until = self._quoted, until

    def _quoted(self) -> None:
        text = self._text
        end = self._until.search(text, self._at)
        if end and (self._ended or end.end() < len(text)):
            self._emit(end.end())
            self._step = self._plain
            return
        self._emit(len(text) if self._ended else max(self._at, len(text.rstrip("`~"))))
        self._need(len(text) + 1)

    def _markup(self) -> None:
        markup, rest = self._read(self._at)
        quoted = bool(markup.calls) and markup.core in self._quotations
        # Untagged calls may stand in several blocks, and count only if no prose follows the last.
        while not self._prose and markup.calls and Evidence.NONE < markup.evidence < Evidence.SURE:
            more, after_more = self._read(rest.position)
            if markup.broken or not more.calls or more.evidence in (Evidence.NONE, Evidence.SURE):
                break
            quoted = quoted or more.core in self._quotations
            markup.calls += more.calls
            markup, rest = replace(more, calls=markup.calls), after_more
        invented = bool(rest.peek(_RESULT))
        after = "" if invented or rest.at_end else self._text[markup.end : rest.position + _AFTER]
        if (quoted and not markup.broken) or not self._is_call(markup, after):
            return self._show(markup)
        whole = bool(after) and not markup.broken
        self.calls += [replace(call, whole=whole or call.whole) for call in markup.calls]
        self._shown, self._before, self._invented = False, "", invented
        self._skip(markup.end)
        if markup.broken or invented:  # what follows may be part of an argument, or rest on an invention
            self._step = self._ignore

    def _read(self, at: int) -> tuple[Markup, Cursor]:
        """Return the markup at this position, and a cursor at the first thing after it."""
        cursor = Cursor(self._text, at)
        markup = read_markup(cursor, self._tools)
        rest = Cursor(self._text, _visible(self._text, markup.end))
        self._need(max(cursor.position, rest.position) + _LOOKAHEAD)
        return markup, rest

    def _is_call(self, markup: Markup, after: str) -> bool:
        """Whether the markup is a call and not just shown. `after` is the text that follows it."""
        if after and (self._in_thought or (self._has_thought and _ORPHAN_END.match(after.lstrip()))):
            return False
        if markup.evidence == Evidence.SURE:
            # A tag inside a line of prose, with no known tool behind it, is only spoken of.
            in_line = after and self._before.rpartition("\n")[2].strip()
            spoken_of = in_line and markup.calls and not any(self._tools.resolve(call.name) for call in markup.calls)
            return not (spoken_of or is_quoted(self._before, after) or _OPENED.search(self._before))
        if self._prose or not (markup.evidence and self._untagged):
            return False
        return not after.strip(" \t\r\n.") or (markup.broken and markup.evidence == Evidence.LIKELY)

    def _show(self, markup: Markup) -> None:
        self._emit(max(markup.end, self._at + 1))
        self._shown, self._step = True, self._plain
        if markup.fence:
            self._quote(self._at, _closing(markup.fence))

    def _ignore(self) -> None:
        """The state that skips the rest, unless it ends a thought that the prompt began."""
        if not self._has_thought and (end := _LATE_END.search(self._text, self._at)):
            self._skip(end.end())
            return self._retract()
        self._consume()

    def _skip(self, end: int) -> None:
        self._at, self._dropped, self._step = end, True, self._line

    @cached_property
    def _words(self) -> tuple[str, ...]:
        return (*_WORDS, *BARE_THOUGHTS, *self._tools.schemas)


def _is_mention(before: str, after: str) -> bool:
    """Whether a tag is a word of a sentence, as in "it ends with </think> and a line break"."""
    in_sentence = _MID_SENTENCE.search(before[-2:]) and re.match(r" [a-z]|[.,;:)]", after)
    return bool(in_sentence or (before.endswith(tuple("\"'“«‘*(")) and after.startswith(tuple("\"'”»’*)"))))


def _visible(text: str, start: int) -> int:
    return found.start() if (found := _VISIBLE.search(text, start)) else len(text)


def _closing(mark: str) -> re.Pattern[str]:
    return re.compile(rf"{mark}`*+|(?=\n)" if len(mark) < 3 else rf"{mark}{mark[0]}*+(?!\w)")
