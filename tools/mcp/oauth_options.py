"""The `oauth` option of an MCP server. Most servers need none of it, since they let a client register itself."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Self

from handrail.base.errors import SetupError, choices
from handrail.base.secrets import remember_key


@dataclass(frozen=True, repr=False)
class OAuthOptions:
    issuer: str | None = None
    client_id: str | None = None
    client_secret: str | None = None
    scope: str | None = None
    redirect_uri: str | None = None

    @classmethod
    def of(cls, given: object) -> Self:
        if not isinstance(given, Mapping) or not all(isinstance(value, str) for value in given.values()):
            raise SetupError('oauth takes names with text: {"scope": "read write"}.')
        names = [field.name for field in fields(cls)]
        for key in given.keys() - names:
            raise SetupError(f"oauth has no option {key!r}. Choose from: {choices(str(key), names)}.")
        options = cls(**given)
        registered = options.client_id or options.client_secret or options.redirect_uri
        if registered and not (options.client_id and options.issuer):
            raise SetupError("A client in oauth needs its client_id and issuer, the URL of the authorization server.")
        remember_key(options.client_secret or "")
        return options
