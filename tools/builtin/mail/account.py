"""A mail server's address and login, as SMTP and IMAP share them."""

import base64
import os
import re
import shlex
import ssl
import subprocess
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Self
from urllib.parse import unquote, urlsplit

from pydantic import SecretStr

from handrail.base.errors import NeedsUser, ToolError
from handrail.base.secrets import MASK, hide_known, redact, remember_key

TOKEN_TIMEOUT = 30.0
_TOKEN_VARIABLE = "HANDRAIL_MAIL_TOKEN_COMMAND"
_MAX_QUOTE_LENGTH = 400


@dataclass(frozen=True)
class Account:
    protocol: ClassVar[str]
    """The URL scheme for STARTTLS. With an `s` appended it stands for TLS from the start."""
    starttls_port: ClassVar[int]
    tls_port: ClassVar[int]
    relay_port: ClassVar[int | None] = None
    """The default port without a login, or None if a login is required."""

    scheme: str
    host: str
    port: int
    user: str = field(repr=False)
    password: str = field(repr=False)
    token_command: str = field(repr=False)
    """Prints an OAuth access token. It is used for a user without a password."""

    @classmethod
    def parse(cls, url: SecretStr | None, token_command: SecretStr | None) -> Self:
        plain, secure = cls.protocol, f"{cls.protocol}s"
        command = token_command.get_secret_value().strip() if token_command else ""
        with suppress(ValueError):  # its message may quote the password
            parts = urlsplit(url.get_secret_value().strip() if url else "")
            user, password = unquote(parts.username or ""), unquote(parts.password or "")
            port = parts.port or (
                cls.tls_port if parts.scheme == secure else cls.starttls_port if user else cls.relay_port
            )
            has_valid_login = (password or command) if user else (cls.relay_port and not password)
            has_extras = parts.path.strip("/") or parts.query or parts.fragment
            if parts.scheme in (plain, secure) and parts.hostname and port and has_valid_login and not has_extras:
                return cls(parts.scheme, parts.hostname, port, user, password, command)
        raise NeedsUser(
            f"{cls.variable()} is malformed. Set it like "
            f"{plain}://user:password@host:{cls.starttls_port} or {secure}://user:password@host:{cls.tls_port}, "
            f"with special characters percent-encoded. A user without a password needs {_TOKEN_VARIABLE}."
        )

    @classmethod
    def variable(cls) -> str:
        return f"HANDRAIL_{cls.protocol.upper()}_URL"

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}"

    @property
    def uses_starttls(self) -> bool:
        return self.scheme == self.protocol

    @property
    def plain_response(self) -> str:
        """The client's message in SASL PLAIN."""
        return f"\0{self.user}\0{self.password}"

    def xoauth2_response(self) -> str | None:
        """Get a token and return the client's message in SASL XOAUTH2, or None if the account uses no token."""
        if self.password or not self.user:
            return None
        return f"user={self.user}\1auth=Bearer {_run_token_command(self.token_command)}\1\1"

    def no_starttls(self) -> str:
        return (
            f"{self} offers no STARTTLS, and a login is never sent unencrypted. Set "
            f"{self.variable()} to {self.protocol}s://{', or to a relay without a login' if self.relay_port else ''}."
        )

    def login_refused(self, reason: str) -> str:
        where = self.variable() if self.password else f"{self.variable()} and {_TOKEN_VARIABLE}"
        return f"{self} refused the login ({self.quote(reason)}). Check it in {where}."

    def connection_failed(self, error: Exception) -> str:
        if isinstance(error, ssl.SSLCertVerificationError):
            return (
                f"The certificate of {self} is not trusted: {error.verify_message}. "
                f"Check the host in {self.variable()}, or name its authority in SSL_CERT_FILE."
            )
        return (
            f"The connection to {self} failed: {self.quote(str(error))}. Check {self.variable()}: "
            f"usually {self.protocol}:// for port {self.starttls_port}, {self.protocol}s:// for port {self.tls_port}."
        )

    def quote(self, text: bytes | str) -> str:
        """Shorten a server's words to one line, without the login, which a server may echo as it was sent."""
        text = text.decode(errors="replace") if isinstance(text, bytes) else text
        if self.password:  # `hide_known` leaves short passwords alone
            for secret in (to_base64(self.plain_response), to_base64(self.password), self.password):
                text = text.replace(secret, MASK)
        return " ".join(hide_known(text).split())[:_MAX_QUOTE_LENGTH].rstrip(".")


def to_base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def _run_token_command(command: str) -> str:
    """Run the command without a shell. It starts in the home folder, so that a workspace cannot supply its code."""

    def failure(cause: str) -> ToolError:
        return NeedsUser(f"The command in {_TOKEN_VARIABLE} {cause}. Make it print an access token.")

    try:
        arguments = command if os.name == "nt" else [os.path.expanduser(word) for word in shlex.split(command)]  # noqa: PTH111
        done = subprocess.run(
            arguments, stdin=subprocess.DEVNULL, capture_output=True, timeout=TOKEN_TIMEOUT, cwd=Path.home()
        )
    except subprocess.TimeoutExpired:
        raise failure(f"did not end in {TOKEN_TIMEOUT:g} seconds") from None
    except (OSError, ValueError) as error:
        raise failure(f"cannot be started: {error}") from None
    token = done.stdout.decode(errors="replace").strip()
    if is_token := re.fullmatch(r"[!-~]+", token):
        remember_key(token)
    if done.returncode:
        said = " ".join(redact(done.stderr.decode(errors="replace")).split())[-_MAX_QUOTE_LENGTH:].rstrip(".")
        raise failure(f"ended with status {done.returncode}" + (f": {said}" if said else ""))
    if not is_token:
        raise failure("printed more than a token" if token else "printed nothing")
    return token
