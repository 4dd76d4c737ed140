"""OAuth for a server at a URL, through the SDK's client. Only `log_in` opens a browser, never a run."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import httpx2
from mcp.client.oauth import (
    AuthorizationHandler,
    AuthorizationRequiredError,
    FileOAuthStore,
    OAuthApp,
    OAuthError,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    StoredTokens,
    StoreKey,
    UserAuth,
    authorize_in_browser,
)

from handrail.base.errors import SetupError
from handrail.base.logins import logins_folder
from handrail.base.secrets import redact, remember_key
from handrail.base.text import clip, revealed
from handrail.tools.mcp.oauth_options import OAuthOptions

LOGIN_HINT = "Log in with `handrail login SERVER` or the server's login()"


def http_client(**options: object) -> httpx2.AsyncClient:
    """Return a client that uses no proxy for this machine: a proxy cannot reach it, and would see its tokens."""
    mounts = dict.fromkeys(("all://localhost", "all://127.0.0.1", "all://[::1]"))
    return httpx2.AsyncClient(mounts=mounts, **options)  # type: ignore[arg-type]


async def stored_login(url: str, options: OAuthOptions) -> UserAuth | None:
    """Return what sends and refreshes the server's token, or None if the user has not logged in."""
    if not logins_folder().is_dir():
        return None
    auth = _auth(url, options)
    return auth if await auth.get_tokens() else None


async def log_in(url: str, options: OAuthOptions, name: str) -> None:
    with _translate_errors(f"The login to the MCP server {name} failed"):
        await _auth(url, options, authorize_in_browser).authorize()


async def log_out(url: str, options: OAuthOptions, name: str) -> bool:
    with _translate_errors(f"The logout from the MCP server {name} failed"):
        return await _auth(url, options).delete_tokens()


def explain(error: OAuthError) -> str:
    if isinstance(error, PreRegistrationRequiredError):
        issuer = _printable(error.issuer)
        return f"{issuer} takes only registered clients. Register one, and give its client_id and issuer in oauth"
    if not isinstance(error, AuthorizationRequiredError):
        return _printable(": ".join(filter(None, [str(error), error.description])))
    if error.reason == "insufficient_scope":
        return f"its login lacks a scope. Name the scopes that it needs in oauth. {LOGIN_HINT}"
    return f"its login has expired. {LOGIN_HINT}"


def _printable(text: str) -> str:
    return revealed(clip(redact(text), 400)).rstrip(".")


def _auth(url: str, options: OAuthOptions, handler: AuthorizationHandler | None = None) -> UserAuth:
    client = None
    if options.client_id and options.issuer:
        client = RegisteredClient(
            issuer=options.issuer, client_id=options.client_id, client_secret=options.client_secret
        )
    settings = ServerSettings(
        client=client,
        issuer=options.issuer,
        scopes=options.scope.split() if options.scope else None,
        redirect_uri=options.redirect_uri,
        allow_fixed_redirect_uri=client is not None,  # its issuer is fixed too, so no other can be mixed up with it
    )
    app = OAuthApp(
        "Handrail",
        store=_MaskingStore(logins_folder(), encryption_key=None),
        authorization_handler=handler,
        server_settings={url: settings},
        http_client_factory=http_client,
    )
    return app.auth(url, user_id="local")


class _MaskingStore(FileOAuthStore):
    """The SDK's store, which only its user can read. Every token that passes through is masked from then on."""

    async def get(self, key: StoreKey) -> str | None:
        return _remember_secrets(key, await super().get(key))

    async def compare_and_set(self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None) -> bool:
        return await super().compare_and_set(key, expected, _remember_secrets(key, value), ttl)


def _remember_secrets(key: StoreKey, value: str | None) -> str | None:
    with suppress(ValueError):  # the SDK reports a damaged value
        if value and key.kind == "tokens" and (tokens := StoredTokens.model_validate_json(value).tokens):
            client_secret = tokens.client.client_secret if tokens.client else None
            for secret in (tokens.access_token, tokens.refresh_token, tokens.extra.get("id_token"), client_secret):
                remember_key(str(secret or ""))
    return value


@contextmanager
def _translate_errors(what: str) -> Iterator[None]:
    try:
        yield
    except (OAuthError, ValueError) as error:  # the SDK raises ValueError for a bad issuer or redirect_uri
        cause = explain(error) if isinstance(error, OAuthError) else _printable(str(error))
        raise SetupError(f"{what}: {cause}.") from None
