"""Lets a person edit a call's arguments. Each stands under a heading, so text needs no quotes or escapes."""

import json
import re
from difflib import unified_diff
from typing import Any

import click

from handrail.base.errors import InvalidDecision
from handrail.base.text import call_line, revealed, to_json
from handrail.cli.display.terminal import quoted, say
from handrail.store.approvals import Approval

_HELP = """\
# Saving approves {tool} with the values below.
# Leave without saving to decide nothing.
"""
_CODE_POINT = re.compile(r"<U\+(10[0-9A-F]{4}|[0-9A-F]{4,5})>")
_drafts: dict[str, str] = {}
"""The last saved text for each approval id, so that an invalid edit need not be typed again."""


def edit_arguments(approval: Approval) -> dict[str, Any]:
    """Open the arguments in the user's editor, and return them as saved. Raises `InvalidDecision` otherwise."""
    first = _HELP.format(tool=revealed(approval.tool)) + as_text(approval.args)
    try:
        text = click.edit(_drafts.get(approval.id, first))
    except click.ClickException as error:
        raise InvalidDecision(f"{error.message}. Nothing was decided. Set EDITOR, or use --set.") from None
    except UnicodeDecodeError:
        raise InvalidDecision("The edit was not saved as UTF-8, so nothing was decided.") from None
    if not text or not text.strip():
        _drafts.pop(approval.id, None)
        raise InvalidDecision("The arguments were not saved, so nothing was decided.")
    _drafts[approval.id] = text
    try:
        return from_text(text, approval.args)
    except ValueError as error:
        raise InvalidDecision(f"{error} Nothing was decided.") from None


def show_changes(approval: Approval, decision: dict[str, Any]) -> None:
    """Show what an edit has changed, since the preview no longer shows what will run."""
    if not (edit := decision.get("edited_action")):
        return
    old, new = approval.args, edit["args"]
    changed = {name: value for name, value in new.items() if name not in old or old[name] != value}
    texts = [name for name, value in changed.items() if isinstance(value, str) and "\n" in value]
    if others := {name: value for name, value in changed.items() if name not in texts}:
        say(f"Changed: {call_line(approval.tool, others)}", "yellow")
    for name in texts:
        say(revealed(f"Changed {name}:"), "yellow")
        _, _, *lines = [*unified_diff(str(old.get(name, "")).split("\n"), new[name].split("\n"), n=0), "", ""]
        say(quoted(revealed("\n".join(line for line in lines if line.startswith(("+", "-"))))))
    if removed := [name for name in old if name not in new]:
        say(revealed(f"Left out: {', '.join(removed)}"), "yellow")


def as_text(args: dict[str, Any]) -> str:
    bar, sections = _heading_marker(args), []
    for name, value in args.items():
        title = name if re.fullmatch(r"[\w.-]+", name, re.ASCII) else json.dumps(name)
        if isinstance(value, str):
            body = value.replace(_line_end(value), "\n").rstrip("\n")
        else:
            title, body = f"{title} (JSON)", json.dumps(value, indent=2, ensure_ascii=False)
        sections.append(f"\n{bar} {title} {bar}\n{_escape_invisible(body)}\n")
    return "".join(sections)


def from_text(text: str, original: dict[str, Any]) -> dict[str, Any]:
    """Parse the editor's text, or raise `ValueError`. Strings keep their line endings, which editors change."""
    from handrail.base.schema.repair import parse_arguments

    bar, args = _heading_marker(original), dict[str, Any]()
    before, *parts = re.split(rf"(?m)^({bar}.*)\n?", text)
    if any(line.strip() and not line.startswith("#") for line in before.split("\n")) or (original and not parts):
        raise ValueError(f"Each value must stand below its heading, such as {bar} name {bar}.")
    for line, body in zip(parts[::2], parts[1::2], strict=True):
        heading = re.fullmatch(rf'{bar} ([\w.-]+|".*")( \(JSON\))? {bar}\s*', line)
        if not heading:
            raise ValueError(f"A line that starts with {bar} must be a heading, such as {bar} name {bar}: {line}.")
        name = json.loads(heading[1]) if heading[1].startswith('"') else heading[1]
        if name in args:
            raise ValueError(f"There are two headings for {name}.")
        body = _CODE_POINT.sub(lambda match: chr(int(match[1], 16)), body.rstrip("\n"))
        if heading[2]:
            try:
                args[name] = parse_arguments(f'{{"value":{body}}}')["value"]
            except ValueError as error:
                raise ValueError(f"The value of {name} is not JSON: {error}.") from None
        else:
            old = original[name] if isinstance(original.get(name), str) else ""
            plain = old.replace(_line_end(old), "\n")
            args[name] = (body + plain[len(plain.rstrip("\n")) :]).replace("\n", _line_end(old))
    return args


def _heading_marker(args: dict[str, Any]) -> str:
    """Return a longer run of = than any in the values, so that no value can pose as a heading."""
    return "=" * (max(map(len, re.findall("={5,}", to_json(args))), default=4) + 1)


def _line_end(text: str) -> str:
    return "\r\n" if 0 < text.count("\r\n") == text.count("\n") else "\n"


def _escape_invisible(text: str) -> str:
    """Write invisible characters as <U+200B>, and escape the < of any text that already looks like that."""
    text = _CODE_POINT.sub(r"<U+003C>U+\1>", text)
    return re.sub(r"[^\t\n -~]", lambda c: c[0] if revealed(c[0]) == c[0] else f"<U+{ord(c[0]):04X}>", text)
