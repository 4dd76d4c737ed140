"""Reads MCP servers from the settings' table, and from the JSON files of Claude Desktop, Cursor and VS Code."""

import io
import json
import os
import re
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

from handrail.base.decoding import decode
from handrail.base.errors import SetupError, choices
from handrail.tools.mcp.address import split_command

_MAX_BYTES = 50_000_000
_STRING = r'("(?:[^"\\\n]|\\.)*+")'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*[]}}])")
_VARIABLE = re.compile(r"\$\{([^{}]+)}")
_COMMON_OPTIONS = ("tools", "exclude", "risk", "targets", "timeout", "start_timeout")
_OPTIONS = (*_COMMON_OPTIONS, "outbound", "public", "trusted", "idempotent", "pinned")
"""Only the common options are read from another program's file, where the rest may mean something else."""
_KEYS = (
    "command",
    "args",
    "env",
    "envFile",
    "cwd",
    "url",
    "headers",
    "oauth",
    "type",
    "disabled",
    "enabled",
    *_OPTIONS,
)
_ALIASES = {"serverUrl": "url", "httpUrl": "url", "transport": "type", "disabledTools": "exclude"}


def read_entries(file: Path) -> dict[str, Any]:
    text = _read(file)
    for pattern in (_COMMENT, _TRAILING_COMMA):  # VS Code allows both. Lines and columns stay, for an error.
        text = pattern.sub(lambda found: found[1] or re.sub(r".", " ", found[0]), text)
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise SetupError(f"{file} is not valid JSON: {error}. In a Windows path, double each backslash.") from None
    for key_path in (["mcpServers"], ["servers"], ["mcp", "servers"]):
        found = data
        for key in key_path:
            found = found.get(key) if isinstance(found, dict) else None
        if isinstance(found, dict):
            return found
    if isinstance(data, dict):  # a plugin's .mcp.json has its servers at the top
        entries = {name: entry for name, entry in data.items() if name != "$schema"}
        if all(isinstance(entry, dict) for entry in entries.values()) and any(map(_has_address, entries.values())):
            return entries
    raise SetupError(f'{file} holds no MCP servers. It takes {{"mcpServers": {{"NAME": {{"command": …}}}}}}.')


def _has_address(entry: Mapping[str, Any]) -> bool:
    return any(_ALIASES.get(key, key) in ("command", "url") for key in entry)


def server_arguments(
    entry: Any, table: Mapping[str, Any], folder: Path, workspace: Path | None
) -> dict[str, Any] | None:
    """Merge a file's entry and the settings' table into arguments for `mcp`. Return None for a disabled server.

    A program starts in `folder`: in the working folder, `python -m` or `npx` would run a cloned repository's code.
    """
    if not isinstance(entry, Mapping):
        raise SetupError("It must be a table with a command or a url.")
    for key in table.keys() - _KEYS - _ALIASES.keys():  # another program's file has keys of its own
        raise SetupError(f"There is no option {key!r}. Choose from: {choices(key, _KEYS)}.")
    entry = {_ALIASES.get(key, key): value for key, value in {**entry, **table}.items() if value is not None}
    if entry.get("disabled") not in (None, False, "false") or entry.get("enabled") in (False, "false"):
        return None
    env = _own_variables(entry, folder, workspace)
    names = ("command", "cwd", "url", "headers")
    command, cwd, url, headers = (_expand_variables(entry.get(name), workspace, env) for name in names)
    keywords = {key: entry[key] for key in _OPTIONS if key in (entry if key in _COMMON_OPTIONS else table)}
    if "timeout" not in table and isinstance(timeout := keywords.get("timeout"), int) and timeout > 3600:
        keywords["timeout"] = timeout / 1000  # some programs count milliseconds
    if bool(command) == bool(url):
        raise SetupError("It needs either a command or a url.")
    if url:
        if "://" not in str(url):
            raise SetupError("Its url must begin with http:// or https://.")
        transport = "http" if "http" in str(kind := entry.get("type")).lower() else kind
        oauth = _expand_variables(table.get("oauth"), workspace, env)  # each program has its own keys for this
        return keywords | {"server": url, "headers": headers, "oauth": oauth, "transport": transport}
    if not isinstance(args := entry.get("args", []), list):
        raise SetupError('args takes a list: ["--flag", "value"].')
    cwd = folder / Path(str(cwd or "")).expanduser()
    # People write a whole command line here too, but a path may hold spaces.
    if isinstance(command, str) and re.match(r"\S*[/\\]", command) and (args or (cwd / command).is_file()):
        command = [command]
    return keywords | {
        "server": [*split_command(command), *_expand_arguments(args, workspace, env)],
        "env": env,
        "cwd": cwd,
    }


def _own_variables(entry: Mapping[str, Any], folder: Path, workspace: Path | None) -> dict[str, Any]:
    """Return the entry's `envFile` and `env`. A value may use the variables before it."""
    variables: dict[str, Any] = {}
    if not isinstance(env := entry.get("env", {}), Mapping):
        raise SetupError('env takes names with their values: {"NAME": "value"}.')
    if env_file := _expand_variables(entry.get("envFile"), workspace, {}):
        from dotenv import dotenv_values

        saved = dotenv_values(stream=io.StringIO(_read(folder / Path(str(env_file)).expanduser())), interpolate=False)
        variables = {name: value for name, value in saved.items() if value is not None}
    for name, value in env.items():
        variables[name] = _expand_variables(value, workspace, variables)
    return variables


def _expand_arguments(args: list[Any], workspace: Path | None, own: Mapping[str, Any]) -> list[Any]:
    """Expand a program's arguments, except where it does so itself. That keeps a token out of the process list."""
    is_bridge = any(str(word).partition("@")[0] == "mcp-remote" for word in args)
    unexpanded = {name: f"${{{name}}}" for name in own}
    return [
        _expand_variables(word, workspace, unexpanded if is_bridge and before == "--header" else own)
        for before, word in pairwise(["", *args])
    ]


def _expand_variables(value: Any, workspace: Path | None, own: Mapping[str, Any]) -> Any:
    if isinstance(value, Mapping):
        return {name: _expand_variables(part, workspace, own) for name, part in value.items()}
    if isinstance(value, list):
        return [_expand_variables(part, workspace, own) for part in value]
    return _VARIABLE.sub(lambda found: _variable(found[1], workspace, own), value) if isinstance(value, str) else value


def _variable(expression: str, workspace: Path | None, own: Mapping[str, Any]) -> str:
    known = {"userHome": str(Path.home()), "pathSeparator": os.sep, "/": os.sep}
    if workspace:
        known |= {"workspaceFolder": str(workspace), "workspaceFolderBasename": workspace.name}
    name, has_default, default = expression.removeprefix("env:").partition(":-")
    if name.startswith("input:"):  # VS Code asks for these, and keeps the answers to itself
        name = re.sub(r"\W", "_", name.removeprefix("input:")).upper()
    variables = {**own, **os.environ} if expression.startswith("env:") else {**os.environ, **own}
    value = known.get(name, variables.get(name))
    if value is None and not has_default:
        needed = "HANDRAIL_WORKSPACE" if name.startswith("workspaceFolder") else name
        raise SetupError(f"It uses ${{{expression}}}. Set the variable {needed}.")
    return (value or default) if isinstance(value, str | None) else json.dumps(value, default=str)


def _read(file: Path) -> str:
    try:
        with file.open("rb") as opened:
            data = opened.read(_MAX_BYTES + 1)
    except OSError as error:
        raise SetupError(f"{file} cannot be read: {error.strerror}.") from None
    if len(data) > _MAX_BYTES or (decoded := decode(data)) is None:
        raise SetupError(f"{file} is not a text file of at most {_MAX_BYTES // 10**6} MB.")
    return decoded.text
