"""A client for a JSON API whose URL comes from the settings."""

import base64
import json
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit
from urllib.request import getproxies, proxy_bypass

from pydantic import BaseModel, ValidationError

from handrail.base.errors import NeedsUser, ToolError
from handrail.base.secrets import remember_key
from handrail.base.text import clip
from handrail.base.urls import Url, as_ip, parse
from handrail.tools.builtin.web.download import MEGABYTE, TRANSIENT_STATUSES, Response, ServerBusy, download

TIMEOUT_SECONDS = 15


@dataclass(frozen=True)
class Service:
    name: str
    setting: str
    address: str = field(repr=False)
    """The base URL, with or without `path`. It may hold credentials, and a query such as `?apikey=…`."""
    path: str
    if_forbidden: str = "It may need a login or a key."

    def get[ResponseModel: BaseModel](self, model: type[ResponseModel], **query: Any) -> ResponseModel:
        url, headers = self.request(query)
        response = download(
            url, deadline=time.monotonic() + TIMEOUT_SECONDS, max_bytes=5 * MEGABYTE, proxy=_proxy(url), headers=headers
        )
        if response.status != 200:
            raise self._http_error(response)
        try:
            return model.model_validate_json(response.body)
        except ValidationError:
            raise NeedsUser(f"{self.name} sent an answer that cannot be read. {self._advice}") from None

    def request(self, query: Mapping[str, Any]) -> tuple[Url, dict[str, str]]:
        try:
            parts = urlsplit(self.address if "://" in self.address else f"//{self.address}")
            login, _, site = parts.netloc.rpartition("@")
            url = parse(f"{parts.scheme}://{site}" if parts.scheme else site)
        except ValueError:
            raise NeedsUser(f"{self.name} has no valid address. {self._advice}") from None
        fixed = dict(parse_qsl(parts.query))
        remember_key(fixed.get("apikey", ""))
        path = parts.path.rstrip("/").removesuffix(self.path).removesuffix(self.path.rpartition("/")[0]) + self.path
        url = parse(f"{url.scheme}://{url.site}{path}?{urlencode(fixed | dict(query), errors='replace')}")
        return url, {"Authorization": f"Basic {base64.b64encode(unquote(login).encode()).decode()}"} if login else {}

    def _http_error(self, response: Response) -> ToolError:
        status = response.status
        if status == 429:
            return ToolError(
                f"{self.name} has had too many requests (rate limit).{_error_detail(response)} Try again later."
            )
        if status >= 500:
            kind = ServerBusy if status in TRANSIENT_STATUSES else ToolError
            return kind(f"{self.name} failed (HTTP {status}).{_error_detail(response)} Try again later.")
        hint = f" {self.if_forbidden}" if status in (401, 403) else _error_detail(response)
        return NeedsUser(f"{self.name} refused the request (HTTP {status}).{hint} {self._advice}")

    @property
    def _advice(self) -> str:
        return f"Check {self.setting}."


def _error_detail(response: Response) -> str:
    try:
        body = json.loads(response.body)
        return f" It says: {clip(str(body.get('reason') or body['error']), 200).rstrip('.')}."
    except ValueError, RecursionError, KeyError, AttributeError:
        return ""


def _proxy(url: Url) -> str | None:
    local = url.host == "localhost" or ((ip := as_ip(url.host)) and ip.is_loopback)
    proxies = {} if local or proxy_bypass(url.site) else getproxies()
    return proxies.get(url.scheme) or proxies.get("all")
