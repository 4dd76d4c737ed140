"""Calls whose arguments stand in tags. There every value is text, and the schema gives its type."""

# ruff: noqa: RUF001  (models really write these characters)

import re
from collections.abc import Iterator
from typing import Any

from handrail.base.schema.literals import Cursor, ParseError, unique
from handrail.base.schema.repair import Repair
from handrail.models.parsing.calls import Toolset
from handrail.models.parsing.envelopes import ParsedCalls

NAMESPACE = r"(?:[|｜]{1,2} ?DSML ?[|｜]{1,2} ?|[a-z]{1,12}:)?"
"""What may stand before a tag's name."""

_PARAMETER = re.compile(
    rf"""<{NAMESPACE}param(?:eter)?(?:=| name=)["']?(?P<key>[^\s<>"']{{1,100}})["']?(?P<flags>[^<>\n]{{0,60}})>"""
)
_END = re.compile(rf"</{NAMESPACE}(?:function|invoke)>|(?=</tool_call>)")
# A closing tag that is followed by more text is part of the value. Qwen may leave one out before the next parameter.
_VALUE_END = re.compile(
    rf"</{NAMESPACE}param(?:eter)?>(?=\s*+(?:<{NAMESPACE}param|{_END.pattern}))|(?<=\n)(?=<parameter=)"
)
_KEY = re.compile(r"<arg_key>\s{0,8}([^<>\s]{1,100})\s{0,8}</arg_key>\s{0,40}<arg_value>")
_ARG_END = re.compile(r"</arg_value>(?=\s*+(?:<arg_key>|</tool_call>))")
_FRAME = re.compile(r"\A\r?\n|\r?\n\Z")
_INDENTED = re.compile(r"\r?\n[ \t]++([^\r\n]*+)\r?\n[ \t]++")


def read_function(cursor: Cursor, head: re.Match[str], tools: Toolset, marked: bool) -> ParsedCalls:
    """Qwen's `<function=…><parameter=…>`, DeepSeek's `<invoke name=…>`, and Llama's JSON inside `<function=…>`."""
    name = head["name"]
    if cursor.peek(re.compile("[{]")):
        arguments = cursor.value()
        cursor.skip(">")
        cursor.accept(_END)
        return [(name, arguments)]
    arguments = unique(_parameters(cursor, name, tools))
    if not cursor.accept(_END):  # without it, more arguments might have followed
        raise cursor.missing("the closing tag")
    return [(name, arguments)]


def read_pairs(cursor: Cursor, head: re.Match[str], tools: Toolset, marked: bool) -> ParsedCalls:
    """GLM's `name<arg_key>…</arg_key><arg_value>…</arg_value>`."""
    name, pairs = head["name"], []
    while key := cursor.accept(_KEY):
        pairs.append((key[1], _typed(_check_closed(cursor.until(_ARG_END)[0], "<arg_key>"), name, key[1], tools)))
    if not cursor.accept(_END):
        raise cursor.missing("</tool_call>")
    return [(name, unique(pairs))]


def _parameters(cursor: Cursor, name: str, tools: Toolset) -> Iterator[tuple[str, Any]]:
    while tag := cursor.accept(_PARAMETER):
        text = _check_closed(cursor.until(_VALUE_END)[0], cursor.text[tag.start() : tag.start("key")], "\n</function>")
        if "string=" not in tag["flags"]:  # DeepSeek puts no line breaks around a value
            text = indented[1] if (indented := _INDENTED.fullmatch(text)) else _FRAME.sub("", text)
        yield tag["key"], text if 'string="true"' in tag["flags"] else _typed(text, name, tag["key"], tools)


def _check_closed(value: str, *tags: str) -> str:
    """Return the value. Raise if it holds one of these tags, which means that its own closing tag is missing."""
    if any(tag in value for tag in tags):
        raise ParseError("an argument lacks its closing tag")
    return value


def _typed(text: str, name: str, key: str, tools: Toolset) -> Any:
    return Repair(tools.schema(name)).from_unquoted(text, tools.parameters(name).get(key))
