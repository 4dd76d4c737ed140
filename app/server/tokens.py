"""The file of users. Each line has a token's SHA-256, a role and a name; the token itself is kept nowhere."""

import hashlib
import re
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from filelock import FileLock

from handrail.base.errors import NotFound, SetupError, UsageError

ANONYMOUS = "anonymous"
"""Aegra's name for the one user of a server without authentication."""
_RESERVED = (ANONYMOUS, "system")
_REVOKED = "# revoked "
_LINE = re.compile(r"([0-9a-f]{64})\s+(user|reviewer)((?:,[\w.-]+)*)\s+(.+)")


@dataclass(frozen=True)
class Account:
    name: str
    reviewer: bool
    roles: tuple[str, ...] = ()


def account_of(path: Path, token: str) -> Account | None:
    """Return a token's account. The file is read each time, so a new or revoked token counts at once."""
    return read(path).get(_digest(token))


def read(path: Path) -> dict[str, Account]:
    """Return the accounts by the hashes of their tokens."""
    try:
        return _parse(path.read_text("utf-8-sig"), path)
    except OSError as error:
        advice = "`handrail token NAME` makes it."
        raise SetupError(f"The tokens file {path} cannot be read: {error.strerror}. {advice}") from None
    except UnicodeDecodeError:
        raise SetupError(f"The tokens file {path} is not UTF-8. Save it as UTF-8.") from None


def issue(path: Path, name: str, *, reviewer: bool, roles: Sequence[str] = (), same_person: bool = False) -> str:
    """Create and return a token. The name's earlier tokens stay valid. A revoked name needs `same_person`."""
    if not _is_name(name):
        raise UsageError(f"A name has 1 to 200 printable characters, and is not {' or '.join(_RESERVED)}.")
    for role in (role for role in roles if not re.fullmatch(r"[\w.-]+", role)):
        raise UsageError(f"A role has letters, digits, dots, - and _, unlike {role!r:.60}. Give --role once for each.")
    rights = ",".join(["reviewer" if reviewer else "user", *roles])
    token = f"hr_{secrets.token_urlsafe(32)}"

    def with_token(lines: list[str]) -> list[str]:
        if _REVOKED + name in lines and not same_person:
            raise UsageError(
                f"{name!r} was revoked, and a new token would get the threads and files of that name. "
                "Choose another name, or add --same-person."
            )
        return [*(line for line in lines if line != _REVOKED + name), f"{_digest(token)} {rights} {name}"]

    _rewrite(path, with_token)
    return token


def revoke(path: Path, name: str) -> int:
    """Take back all of a name's tokens. Returns how many there were."""
    if not (digests := tuple(digest for digest, account in read(path).items() if account.name == name)):
        raise NotFound(f"{name!r} has no token. `handrail token` lists the names.")
    _rewrite(path, lambda lines: [*(line for line in lines if not line.lstrip().startswith(digests)), _REVOKED + name])
    return len(digests)


@lru_cache(1)
def _parse(text: str, path: Path) -> dict[str, Account]:
    accounts = {}
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if (parts := _LINE.fullmatch(line)) and _is_name(parts[4]):
            accounts[parts[1]] = Account(parts[4], parts[2] == "reviewer", tuple(parts[3].split(",")[1:]))
        elif line and not line.startswith("#"):  # not quoted: it may hold a token that someone pasted in
            raise SetupError(
                f"Line {number} of {path} is not HASH user NAME or HASH reviewer NAME. "
                "Remove it, and make tokens with `handrail token NAME`."
            )
    return accounts


def _rewrite(path: Path, change: Callable[[list[str]], list[str]]) -> None:
    """Apply `change` to the file's lines, and replace it atomically, since workers read it at any moment."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{path}.lock"):
            lines = []
            if path.exists():
                read(path)  # a file that the server would refuse is not added to
                lines = path.read_text("utf-8-sig").splitlines()
            new = Path(f"{path}.new")
            new.write_text("".join(f"{line}\n" for line in change(lines)), "utf-8")
            new.chmod(path.stat().st_mode if path.exists() else 0o644)  # a container's user has to read it
            new.replace(path)
    except OSError as error:
        raise SetupError(f"The tokens file {path} cannot be written: {error.strerror}.") from None


def _is_name(name: str) -> bool:
    return 0 < len(name) <= 200 and name.isprintable() and name == name.strip() and name not in _RESERVED


def _digest(token: str) -> str:
    """Hash a token. It has 256 random bits, so it needs no salt, slow hash or constant-time lookup."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
