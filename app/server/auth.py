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
from handrail.server.tokens import NOBODY, holder_of

auth = Auth()


def signed_in(name: str, *, reviewer: bool = False, roles: Iterable[str] = ()) -> dict[str, Any]:
    """What an `authenticate` handler returns. Aegra saves it with each run, so it must hold no token."""
    return {"identity": name, "permissions": [*([REVIEW] if reviewer else []), *(ROLE + role for role in roles)]}


@cache
def tokens_file() -> Path | None:
    return Settings.load().tokens


async def authenticate(headers: Mapping[str, str]) -> dict[str, Any]:
    if (path := tokens_file()) is None:
        return signed_in(NOBODY) | {"is_authenticated": False}
    scheme, _, token = headers.get("authorization", "").partition(" ")
    try:
        holder = holder_of(path, (token if scheme.lower() == "bearer" else headers.get("x-api-key", "")).strip())
    except SetupError as error:
        logging.getLogger("handrail").error("%s", error)
        raise Auth.exceptions.HTTPException(401, "The server cannot read its tokens. Its log says why.") from None
    if holder is None:
        raise Auth.exceptions.HTTPException(401, "Send a valid token, as `Authorization: Bearer TOKEN`.")
    return signed_in(holder.name, reviewer=holder.reviewer, roles=holder.roles)


auth.authenticate(authenticate)
