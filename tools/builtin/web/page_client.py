"""The HTTP client of `fetch_url`. It checks each request and redirect against the `AddressPolicy`."""

import socket
import time
from http import HTTPStatus
from ipaddress import ip_address
from urllib.parse import urljoin
from urllib.request import getproxies

from handrail.base.errors import ToolError
from handrail.base.settings import Settings
from handrail.base.urls import Url, as_ip, parse
from handrail.tools.builtin.web.address_policy import AddressPolicy, is_public
from handrail.tools.builtin.web.download import MEGABYTE, TRANSIENT_STATUSES, NoResponse, Response, ServerBusy, download
from handrail.tools.builtin.web.network_backend import resolve

TIMEOUT_SECONDS = 30
MAX_DOWNLOAD_BYTES = 30 * MEGABYTE
MAX_REDIRECTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)
_ADVICE = {
    401: "It needs a login. Try another source.",
    403: "It does not let programs in, or needs a login. Try another source.",
    404: "Check the address, or search for the page.",
    429: "Try again later.",
}


class PageClient:
    """Makes the requests for one page, all within `TIMEOUT_SECONDS`. It sends no cookies or credentials."""

    def __init__(self, settings: Settings) -> None:
        self._policy = AddressPolicy(settings.fetch_allow)
        self._proxy = settings.fetch_proxy.get_secret_value() if settings.fetch_proxy else None
        self.deadline = time.monotonic() + TIMEOUT_SECONDS
        self.reached_private = False
        """Whether a request may have gone to an address that only the allowlist permits."""

    def open(self, url: Url, max_bytes: int | None = None, deadline: float | None = None) -> Response:
        for _ in range(MAX_REDIRECTS + 1):
            response = self._request(
                url._replace(fragment=""), max_bytes or MAX_DOWNLOAD_BYTES, deadline or self.deadline
            )
            if 200 <= response.status < 300:
                return response
            if response.status not in _REDIRECTS or "Location" not in response.headers:
                raise _http_error(response)
            try:
                url = parse(urljoin(str(url), str(response.headers["Location"])))
            except ValueError as error:
                raise ToolError(f"{url.site} redirects to an address that is refused: {error}.") from None
        raise ToolError(f"The page redirects more than {MAX_REDIRECTS} times. Try another source.")

    def _request(self, url: Url, max_bytes: int, deadline: float) -> Response:
        if not self._proxy:
            try:
                return download(url, deadline=deadline, max_bytes=max_bytes, addresses=lambda *_: self._permitted(url))
            except NoResponse as error:
                if url.scheme in getproxies():
                    error.args = (f"{error} If this network needs its proxy, the user can set HANDRAIL_FETCH_PROXY.",)
                raise
        # The proxy looks the name up again, and may choose any address that it finds.
        try:
            refused = not all(self._permits(url, address) for address in _addresses(url))
        except socket.gaierror:  # behind a proxy, outside names often do not resolve
            refused = "." not in url.host.strip(".") and not self._policy.allows_host(url)
            self.reached_private |= self._policy.allows_host(url)
        if refused:
            raise _private_address_error(url)
        return download(url, deadline=deadline, max_bytes=max_bytes, proxy=self._proxy)

    def _permitted(self, url: Url) -> list[str]:
        if permitted := [address for address in _addresses(url) if self._permits(url, address)]:
            return permitted
        raise _private_address_error(url)

    def _permits(self, url: Url, address: str) -> bool:
        permitted = self._policy.permits(url, address)
        self.reached_private |= permitted and not is_public(ip_address(address))
        return permitted


def _addresses(url: Url) -> list[str]:
    return [url.host] if as_ip(url.host) else resolve(url.host, url.port)


def _private_address_error(url: Url) -> ToolError:
    return ToolError(
        f"{url.site} is a private or local address, so it is refused. The user can name it in HANDRAIL_FETCH_ALLOW."
    )


def _http_error(response: Response) -> ToolError:
    status = response.status
    phrase = next((f" {known.phrase}" for known in HTTPStatus if known == status), "")
    advice = _ADVICE.get(status, "Try again later, or try another source.")
    kind = ServerBusy if status in TRANSIENT_STATUSES else ToolError
    return kind(f"{response.url.site} answered HTTP {status}{phrase}. {advice}")
