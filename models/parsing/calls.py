"""A call before it is validated, and the tools that it may name."""

# ruff: noqa: RUF001  (models really write these characters)

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from handrail.base.schema.forms import forms_of

Schemas = Mapping[str, Mapping[str, Any]]


_PREFIX = re.compile(r"\A(?:to=|call:)?(?:functions?(?:[.:/]|_)++|(?:tools?|default_api)[.:/]++)*+", re.IGNORECASE)
_SUFFIX = re.compile(r"(?::\d+|\(\)|\.call|\[ARGS]|\s?<[|/｜].*|\s(?:json|commentary))\Z", re.DOTALL)


@dataclass(frozen=True)
class RawCall:
    id: str | None
    name: str
    arguments: str
    repairs: tuple[str, ...] = ()
    """The repairs that were made so far."""
    fault: str | None = None
    """Why it must not run, whatever its arguments say."""
    whole: bool = False
    """It is known to be complete, even if the reply was cut off."""


class Toolset:
    """Looks up the tools that may be called, by a name as the model wrote it."""

    def __init__(self, schemas: Schemas) -> None:
        self.schemas = schemas

    def resolve(self, written: str) -> str | None:
        """Return the one tool that this name matches, ignoring letter case, separators and a format's affixes."""
        if written in self.schemas:
            return written
        plain = _SUFFIX.sub("", written[:300].strip().strip("\"'`"))
        for name in (plain, _PREFIX.sub("", plain)):
            if name in self.schemas:
                return name
            if alike := self._folded.get(folded(name)):
                return alike[0] if len(alike) == 1 else None
        return None

    def schema(self, written: str) -> Mapping[str, Any]:
        """Return the tool's schema, which is empty for an unknown tool."""
        return self.schemas.get(self.resolve(written) or "", {})

    def parameters(self, written: str) -> Mapping[str, Any]:
        schema = self.schema(written)
        return {name: part for form in forms_of(schema, schema) for name, part in form.get("properties", {}).items()}

    def takes(self, written: str, arguments: Mapping[str, Any]) -> bool:
        """Whether the arguments include all of the tool's required parameters, and no unknown ones."""
        required = self.schema(written).get("required", ())
        return bool(self.resolve(written)) and set(required) <= arguments.keys() <= self.parameters(written).keys()

    @cached_property
    def _folded(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.schemas:
            names.setdefault(folded(name), []).append(name)
        return names


def folded(name: str) -> str:
    return re.sub(r"[\s_.\\-]", "", name).lower()
