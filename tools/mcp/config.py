"""Reads MCP servers from the settings' table, and from the JSON files of Claude Desktop, Cursor and VS Code."""

import io
import json
import os
import re
from collections.abc import Mapping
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
_KEYS = ("command", "args", "env", "envFile", "cwd", "url", "headers", "type", "disabled", "enabled", *_OPTIONS)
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
    raise SetupError(f'{file} holds no MCP servers. It takes {{"mcpServers": {{"NAME": {{"command": …}}}}}}.')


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
    names = ("command", "args", "env", "envFile", "cwd", "url", "headers")
    command, args, env, env_file, cwd, url, headers = (_expand_variables(entry.get(name), workspace) for name in names)
    keywords = {key: entry[key] for key in _OPTIONS if key in (entry if key in _COMMON_OPTIONS else table)}
    if "timeout" not in table and isinstance(timeout := keywords.get("timeout"), int) and timeout > 3600:
        keywords["timeout"] = timeout / 1000  # some programs count milliseconds
    if bool(command) == bool(url):
        raise SetupError("It needs either a command or a url.")
    if url:
        if "://" not in str(url):
            raise SetupError("Its url must begin with http:// or https://.")
        transport = "http" if "http" in str(kind := entry.get("type")).lower() else kind
        return keywords | {"server": url, "headers": headers, "transport": transport}
    if not isinstance(args, list | None):
        raise SetupError('args takes a list: ["--flag", "value"].')
    if env_file and isinstance(env, dict | None):
        from dotenv import dotenv_values

        saved = dotenv_values(stream=io.StringIO(_read(folder / Path(str(env_file)).expanduser())), interpolate=False)
        env = {name: value for name, value in saved.items() if value is not None} | (env or {})
    cwd = folder / Path(str(cwd or "")).expanduser()
    # People write a whole command line here too, but a path may hold spaces.
    if isinstance(command, str) and re.match(r"\S*[/\\]", command) and (args or (cwd / command).is_file()):
        command = [command]
    return keywords | {"server": [*split_command(command), *(args or ())], "env": env, "cwd": cwd}


def _expand_variables(value: Any, workspace: Path | None) -> Any:
    if isinstance(value, Mapping):
        return {name: _expand_variables(part, workspace) for name, part in value.items()}
    if isinstance(value, list):
        return [_expand_variables(part, workspace) for part in value]
    return _VARIABLE.sub(lambda found: _variable(found[1], workspace), value) if isinstance(value, str) else value


def _variable(expression: str, workspace: Path | None) -> str:
    known = {"userHome": str(Path.home()), "pathSeparator": os.sep, "/": os.sep}
    if workspace:
        known |= {"workspaceFolder": str(workspace), "workspaceFolderBasename": workspace.name}
    name, has_default, default = expression.removeprefix("env:").partition(":-")
    if name.startswith("input:"):  # VS Code asks for these, and keeps the answers to itself
        name = re.sub(r"\W", "_", name.removeprefix("input:")).upper()
    value = known.get(name, os.environ.get(name))
    if value is None and not has_default:
        needed = "HANDRAIL_WORKSPACE" if name.startswith("workspaceFolder") else name
        raise SetupError(f"It uses ${{{expression}}}. Set the variable {needed}.")
    return value or default


def _read(file: Path) -> str:
    try:
        with file.open("rb") as opened:
            data = opened.read(_MAX_BYTES + 1)
    except OSError as error:
        raise SetupError(f"{file} cannot be read: {error.strerror}.") from None
    if len(data) > _MAX_BYTES or (decoded := decode(data)) is None:
        raise SetupError(f"{file} is not a text file of at most {_MAX_BYTES // 10**6} MB.")
    return decoded.text
