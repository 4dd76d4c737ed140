"""Reads the URL of a PostgreSQL store. No error repeats it, since a misread URL may have its password anywhere."""

import re
from dataclasses import dataclass, field
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from handrail.base.errors import SetupError
from handrail.base.secrets import remember_key

POOL_SIZE = 10
_DEFAULTS = {
    "fallback_application_name": "handrail",
    "connect_timeout": 5,
    # A server that vanishes without a word is noticed within about 20 seconds, not the system's two hours.
    "keepalives_idle": 10,
    "keepalives_interval": 3,
    "keepalives_count": 3,
    "tcp_user_timeout": 20_000,
}
_FORM = (
    "Write postgresql://USER:PASSWORD@HOST:5432/DATABASE, with @ as %40, / as %2F and % as %25 in a name or password."
)


@dataclass(frozen=True)
class Address:
    shown: str
    """The URL without its password and parameters."""
    parameters: dict[str, Any] = field(repr=False)
    pool_size: int


def read_address(url: str) -> Address:
    login, _, rest = url.strip().partition("://")[2].rpartition("@")
    if re.search("[@/]", login):
        raise SetupError(f"The store's URL is ambiguous. {_FORM}")
    place, _, query = rest.partition("?")
    pairs = [pair for pair in query.split("&") if pair]
    sizes = [pair for pair in pairs if pair.startswith("pool_size=")]
    size = sizes[-1].partition("=")[2] if sizes else str(POOL_SIZE)
    if not re.fullmatch("[1-9][0-9]{0,3}", size):
        raise SetupError("pool_size in the store's URL is the most connections of one process: 1 to 9999.")
    query = "&".join(pair for pair in pairs if pair not in sizes)
    try:
        given = conninfo_to_dict(f"postgresql://{login}{'@' * bool(login)}{place}?{query}")
    except (psycopg.Error, UnicodeError) as error:
        unknown = re.search(r'invalid URI query parameter: "(\w+)"', str(error))
        fix = f"PostgreSQL knows no parameter {unknown[1]}. Remove it." if unknown else _FORM
        raise SetupError(f"The store's URL cannot be read. {fix}") from None
    if not re.fullmatch("[0-9,]*", str(given.get("port", ""))):  # as when the host was left out after a password
        raise SetupError(f"The store's URL has a port that is no number. {_FORM}")
    for name in given.keys() & {"password", "sslpassword"}:
        remember_key(str(given[name]))
    user = login.partition(":")[0]
    shown = f"postgresql://{user}{'@' * bool(user)}{place}"
    return Address(shown, _DEFAULTS | given | {"client_encoding": "UTF8"}, int(size))
