"""The command or URL of an MCP server, and the secrets in it that must be masked."""

import hashlib
import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import unquote, urlsplit

from handrail.base.errors import SetupError
from handrail.base.secrets import remember_key
from handrail.tools.mcp.oauth_options import OAuthOptions

Command = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_SECRET_NAME = re.compile(
    r"secret|passw|credential|cookie|(key|token)(?![a-z])"
    r"|(?<![a-z])(pass|pwd|pw|pat|sig|signature|auth|authorization|keys)$",
    re.I,
)
_FILE = re.compile(r"([/~]|\w:\\).*\.\w{2,5}")
_PUBLIC_NAME = re.compile(r"(id|enabled|name|model|host|version|region|file|path|dir|url|type|mode|method)$", re.I)
_RESOURCE_NAME = re.compile(
    r"(repo(sitory)?|project|owner|org(ani[sz]ation)?|team|user|bucket|database|db|schema|table|index|collection"
    r"|channel|branch|namespace|cluster|profile|folder|root|domain|zone|tz|lang(uage)?|accept|agent|encoding)s?$",
    re.I,
)
"""Names of settings whose value comes back in results."""
_WORD = r"(?:[A-Z]?[^\W\dA-Z_]{1,13}|[A-Z]{1,10})"
_ORDINARY = re.compile(
    r"(?:[/~.]|\w:[\\/]|\w+://).*|[\w.+-]+@[a-z0-9.-]+\.[a-z]+|[\d.:,-]{1,15}"
    rf"|(?=.{{,19}}$|.*[ ./,]){_WORD}(?:[-_./, ]+{_WORD})*"
)
"""A path, a URL, a mail address, a number, or a few words."""
_TOKEN = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+=-]{20,}")
_MIXED_DIGITS = re.compile(r"\d[A-Za-z]+\d")
"""Tells a key from the name of a package or folder that holds a number."""
_CREDENTIAL = re.compile(r"(?:\b(?:Bearer|Basic|Token) |://[^\s/:@]*:(?=\S+@))([^\s\"]+(?=@)|[^\s\"]+)", re.I)
_PAIR = re.compile(r"(?<![\w-])([\w-]+)(?=(?:=|\"?: ?\"?(?!//|\d+(?:/|$)))([^\s&;\"]{1,4096}))")  # not host:port
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_LAUNCHERS = re.compile(r"uvx?|npx|pipx|bunx?|deno|node|python[\d.]*|py|docker|podman|cmd|c|run|tool")


@dataclass(frozen=True, repr=False)
class Address:
    command: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: str = ""
    url: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    sse: bool = False
    """The older HTTP transport."""
    oauth: OAuthOptions | None = None
    """None for a program, and for a URL that has its own Authorization."""

    @classmethod
    def of(
        cls, server: Command, env: Any, cwd: Any, headers: Any, transport: str | None, oauth: Any = None
    ) -> "Address":
        if isinstance(server, str) and re.match(r"\s*\w+://", server):
            if env or cwd or transport not in (None, "http", "sse"):
                raise SetupError('A server at a URL takes headers and the transport "http" or "sse", not env or cwd.')
            sse = (_url_path(server).rstrip("/").endswith("/sse") and not transport) or transport == "sse"
            url, headers = server.strip(), _headers(headers)
            authorized = "authorization" in map(str.lower, headers) or urlsplit(url).username
            address = cls(url=url, headers=headers, sse=sse, oauth=None if authorized else OAuthOptions.of(oauth or {}))
        elif headers or transport not in (None, "stdio"):
            raise SetupError("headers and transport go with a URL, which begins with https://. A command takes env.")
        elif not isinstance(cwd, str | os.PathLike | None):
            raise SetupError("cwd takes the path of a folder.")
        else:
            address = cls(split_command(server), _string_map("env", env), str(Path(cwd or "").expanduser().absolute()))
        if oauth and not address.oauth:
            raise SetupError("oauth goes with a URL that has no password and no Authorization header.")
        for secret in (*address._named_secrets(), *address._unnamed_secrets()):
            remember_key(secret)
            remember_key(unquote(secret))
        return address

    @property
    def name(self) -> str:
        """A default name, taken from the host or the command."""
        if self.url:
            return urlsplit(self.url).hostname or "server"
        for before, word in pairwise(("", *self.command)):
            stem = re.split(r"[@=:]|\.(?:py|[cm]?js|ts|exe|cmd)$", PurePath(word).name)[0]
            value = before.startswith("-") and before not in ("-m", "-y", "-u", "--yes", "--rm")
            if stem and not (stem.startswith("-") or value or _LAUNCHERS.fullmatch(stem)):
                return re.sub(r"^(mcp[-_])?(server[-_])?(?=.)", "", stem)
        return PurePath(self.command[0]).name

    @property
    def identity(self) -> str:
        """A hash of the address without its secrets, so that renewing a token does not change it."""
        fields = {name: value for name, value in vars(self).items() if name != "oauth"}
        text = json.dumps(fields, sort_keys=True, default=dict)
        for secret in sorted(self._named_secrets(), key=len, reverse=True):
            if len(secret) > 5:  # a short one would take digits out of a port
                text = text.replace(json.dumps(secret)[1:-1], "")
        return hashlib.sha256(text.encode()).hexdigest()[:12]

    def _named_secrets(self) -> Iterator[str]:
        """Yield values whose name marks them as secret. Masking all values would garble paths in results."""
        texts = [self.url, *self.command, *self.env.values(), *self.headers.values()]
        pairs = [*self._settings(), *(pair for text in texts for pair in _PAIR.findall(text))]
        for name, value in pairs:
            plain = _PUBLIC_NAME.search(name) or _FILE.fullmatch(value) or re.match(r"--|(bearer|basic)$", value, re.I)
            if _SECRET_NAME.search(name) and not plain:
                yield value
        for text in texts:
            yield from _CREDENTIAL.findall(text)

    def _unnamed_secrets(self) -> Iterator[str]:
        """Yield the other values that may be secret: those that do not look like a path, a number or words."""
        public = {value for name, value in self._settings() if _PUBLIC_NAME.search(name) or _RESOURCE_NAME.search(name)}
        passed = [word.partition("=") for word in self.command if re.match(r"[A-Z_]+=", word)]  # as to docker
        variables = [
            *self.env.values(),
            *(v for n, _, v in passed if not (_PUBLIC_NAME.search(n) or _RESOURCE_NAME.search(n))),
        ]
        yield from (value for value in variables if value not in public and not _ORDINARY.fullmatch(value))
        yield from (value for value in self.headers.values() if value not in public)
        for text in (self.url, *self.command[1:], *self.env.values()):
            parts = re.split("[/?&=]", text) if "://" in text else [text] * (text not in public)  # as of a webhook
            yield from (
                part for part in filter(_TOKEN.fullmatch, parts) if text == self.url or _MIXED_DIGITS.search(part)
            )

    def _settings(self) -> list[tuple[str, str]]:
        """Variables, headers and flags, each with its value."""
        flags = [pair for pair in pairwise(self.command) if re.fullmatch(r"-[\w-]+", pair[0])]
        return [*self.env.items(), *self.headers.items(), *flags]


def _url_path(url: str) -> str:
    """Validate the URL and return its path. The error does not quote the URL, which may hold a key."""
    try:
        parts = urlsplit(url.strip())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts.path
    except ValueError:
        pass
    raise SetupError("The URL of an MCP server is http:// or https://, a host, and a port or path if it has one.")


def split_command(command: Any) -> tuple[str, ...]:
    if isinstance(command, os.PathLike):
        command = [command]
    elif isinstance(command, str):
        words = shlex.shlex(command, posix=True)
        words.whitespace_split, words.commenters, words.escape = True, "", "" if os.name == "nt" else "\\"
        try:
            command = list(words)
        except ValueError as error:
            raise SetupError(f"The command of an MCP server cannot be read: {error}. Give it as a list.") from None
    if not (isinstance(command, list | tuple) and command and command[0]):
        raise SetupError('An MCP server is a command, such as "uvx mcp-server-time", a list of its words, or a URL.')
    return tuple(os.path.expanduser(_string("The command", word)) for word in command)  # noqa: PTH111 (Path would tidy it)


def _headers(given: Any) -> dict[str, str]:
    headers = {name: value.strip() for name, value in _string_map("headers", given).items()}
    for name, value in headers.items():
        if not (_HEADER_NAME.fullmatch(name) and value.isascii() and value.isprintable()):
            raise SetupError(f"The header {name.partition(':')[0]!r} holds a character that HTTP does not allow.")
    return headers


def _string_map(what: str, given: Any) -> dict[str, str]:
    if not isinstance(given, Mapping | None):
        raise SetupError(f'{what} takes names with their values: {{"NAME": "value"}}.')
    return {str(name): _string(f"{name} in {what}", value) for name, value in (given or {}).items()}


def _string(what: str, value: Any) -> str:
    if isinstance(value, bool | int | float):
        return json.dumps(value)
    if not isinstance(value, str | os.PathLike) or "\0" in str(value):
        raise SetupError(f"{what} must be text, not {type(value).__name__}.")
    return str(value)
