"""Authentication by token, for `auth.path` in aegra.json. Aegra itself keeps each name to its own threads."""

import logging
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from langgraph_sdk import Auth

from handrail.base.errors import SetupError
from handrail.base.settings import Settings
from handrail.gate.callers import REVIEW, ROLE
from handrail.server.tokens import ANONYMOUS, account_of

auth = Auth()


def signed_in(name: str, *, reviewer: bool = False, roles: Iterable[str] = ()) -> dict[str, Any]:
    """Return the result for your own `authenticate` handler.

    Aegra saves it with each run, so it holds no token.
    """
    return {"identity": name, "permissions": [*([REVIEW] if reviewer else []), *(ROLE + role for role in roles)]}


@cache
def tokens_file() -> Path | None:
    return Settings.load().tokens


async def authenticate(headers: Mapping[str, str]) -> dict[str, Any]:
    if (path := tokens_file()) is None:
        return signed_in(ANONYMOUS) | {"is_authenticated": False}
    scheme, _, token = headers.get("authorization", "").partition(" ")
    try:
        account = account_of(path, (token if scheme.lower() == "bearer" else headers.get("x-api-key", "")).strip())
    except SetupError as error:
        logging.getLogger("handrail").error("%s", error)
        raise Auth.exceptions.HTTPException(401, "The server cannot read its tokens. Its log says why.") from None
    if account is None:
        raise Auth.exceptions.HTTPException(401, "Send a valid token, as `Authorization: Bearer TOKEN`.")
    return signed_in(account.name, reviewer=account.reviewer, roles=account.roles)


auth.authenticate(authenticate)
