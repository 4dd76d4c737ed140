"""The user's options for a server's tools: which to include, and with what risk. The server's hints are ignored."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, get_args

from handrail.base.errors import SetupError, choices
from handrail.tools.definition.tool import Outbound, Risk


def is_seconds(value: Any) -> bool:
    return type(value) in (int, float) and 0 < value < math.inf


def _is_names(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, list | tuple) and all(isinstance(v, str) for v in value))


_VALIDATORS: dict[str, tuple[Callable[[Any], bool], str]] = {
    "risk": (lambda value: value in get_args(Risk), "read, write or destructive"),
    "targets": (_is_names, "a list of argument names"),
    "timeout": (is_seconds, "a number of seconds above 0"),
    "ask_if": (callable, "a function of the tool's arguments"),
    "outbound": (lambda value: value in get_args(Outbound), "address or query"),
    **dict.fromkeys(
        ("public", "trusted", "idempotent", "pinned"), (lambda value: type(value) is bool, "true or false")
    ),
}
_PERMISSIVE = {"risk": "read", "outbound": False, "public": True, "trusted": True, "idempotent": True}
"""The values under which fewer calls ask."""


class ToolOptions:
    def __init__(self, tools: Sequence[str] | None, exclude: Sequence[str], **options: Any) -> None:
        """Each option is one value for all tools, or values by a tool's name or by a pattern with `*`."""
        self.tools, self._exclude = _names("tools", "*" if tools is None else tools), _names("exclude", exclude)
        self._options: dict[str, dict[str, Any]] = {}
        for option, given in options.items():
            values = dict(given) if isinstance(given, Mapping) else {} if given is None else {"*": given}
            is_valid, expected = _VALIDATORS[option]
            for name, value in values.items():
                if not (isinstance(name, str) and is_valid(value)):
                    raise SetupError(
                        f"{option} takes {expected}, for all tools or by a tool's name, not {value!r:.60}."
                    )
            self._options[option] = values

    def includes(self, tool: str) -> bool:
        return _any_matches(self.tools, tool) and not _any_matches(self._exclude, tool)

    def for_tool(self, tool: str, *, strict: bool) -> dict[str, Any]:
        """Return a tool's options. Its own name wins, then the longest pattern. `strict` skips lax patterns."""
        found = {}
        for option, values in self._options.items():
            patterns = [pattern for pattern in values if _any_matches([pattern], tool)]
            best = max(patterns, key=lambda pattern: (pattern == tool, len(pattern)), default=None)
            if best is not None and not (strict and values[best] == _PERMISSIVE.get(option) and best != tool):
                found[option] = values[best]
        return found

    def unmatched(self, tools: Collection[str]) -> Iterator[tuple[str, bool]]:
        """Yield a warning for each name that matches no tool, and whether its option was meant to restrict the tool."""
        lists = {"tools": dict.fromkeys(self.tools), "exclude": dict.fromkeys(self._exclude)}
        for option, values in (lists | self._options).items():
            for name, value in values.items():
                if "*" not in name and not any(_any_matches([name], tool) for tool in tools):
                    restrictive = option in ("exclude", "ask_if") or value != _PERMISSIVE.get(option, value)
                    yield (
                        f"{option} names {name!r}, which it does not have. Choose from: {choices(name, tools)}.",
                        restrictive,
                    )


def _names(option: str, given: Any) -> Sequence[str]:
    if not _is_names(given):
        raise SetupError(f"{option} takes a list of the names of tools, or of patterns such as get_*.")
    return [given] if isinstance(given, str) else list(given)


def _any_matches(patterns: Sequence[str], tool: str) -> bool:
    return any(pattern == tool or fnmatchcase(tool, pattern) for pattern in patterns)
