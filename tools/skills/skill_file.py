"""Parses a `SKILL.md` by the Agent Skills specification, tolerating front matter that is not valid YAML."""

import re
from dataclasses import dataclass
from typing import Any

from handrail.base.secrets import hide_known
from handrail.base.text import clip

_MAX_DESCRIPTION_CHARS, _MAX_FRONT_MATTER_CHARS = 1024, 20_000
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*(?:\n|\Z)", re.DOTALL | re.MULTILINE)
_FIELD = re.compile(r"^([\w-]+)[ \t]*:(.*(?:\n(?![\w-]+[ \t]*:|#).*)*)", re.MULTILINE)


@dataclass(frozen=True)
class SkillText:
    name: str
    """Empty if the file gives none."""
    description: str
    body: str
    for_model: bool
    """False for a skill that only a person may start."""


def parse(text: str) -> SkillText:
    """Parse the file, ignoring other fields such as `allowed-tools`. A `ValueError` completes "SKILL.md …"."""
    text = re.sub(r"\r\n?", "\n", text)
    if not (front := _FRONT_MATTER.match(text[:_MAX_FRONT_MATTER_CHARS])):
        raise ValueError("must begin with its name and description, between two lines of ---")
    lines = front[1].lstrip("\n")
    indent = lines[: len(lines) - len(lines.lstrip(" \t"))]
    fields = {key.lower(): value for key, value in _FIELD.findall(re.sub(f"(?m)^{indent}", "", lines))}
    name, description, hidden = (
        _value(fields.get(key, "")) for key in ("name", "description", "disable-model-invocation")
    )
    if not description:
        raise ValueError("has no description. Write what the skill does and when to use it")
    body = text[front.end() :].strip()
    return SkillText(
        name, clip(hide_known(description), _MAX_DESCRIPTION_CHARS), body, hidden.lower() not in ("true", "yes")
    )


def _value(written: str) -> str:
    """Return a field's value on one line. Text that YAML would refuse, such as a bare colon, is kept as written."""
    import yaml

    value: Any = None
    if written.lstrip()[:1] in ("'", '"', ">", "|"):
        try:
            value = yaml.load(f"field: {written}", yaml.BaseLoader)["field"]
        except yaml.YAMLError, RecursionError:
            written = re.sub(r"\A\s*[>|][+-]?[ \t]*\n", "", written)
    # YAML would also end "Fix issue #12" at the "#". A comment has a space after it.
    return " ".join((value if isinstance(value, str) else re.sub(r"[ \t]#(?: .*)?$", "", written, flags=re.M)).split())
