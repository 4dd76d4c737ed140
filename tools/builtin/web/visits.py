"""Opens a web address for `fetch_url`: each request and redirect is held to `Reach`."""

import socket
import time
from http import HTTPStatus
from urllib.parse import urljoin
from urllib.request import getproxies

from handrail.base.errors import ToolError
from handrail.base.settings import Settings
from handrail.base.urls import Url, as_ip, parse
from handrail.tools.builtin.web.download import MEGABYTE, PASSING_STATUSES, Answer, Busy, NoAnswer, download
from handrail.tools.builtin.web.reach import Reach
from handrail.tools.builtin.web.sockets import resolve

SECONDS = 30
LARGEST = 30 * MEGABYTE
MOST_REDIRECTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)
_ADVICE = {
    401: "It needs a login. Try another source.",
    403: "It does not let programs in, or needs a login. Try another source.",
    404: "Check the address, or search for the page.",
    429: "Try again later.",
}


class Visitor:
    """All its requests together end within `SECONDS`. It keeps no cookies and sends no login."""

    def __init__(self, settings: Settings) -> None:
        self._reach = Reach(settings.fetch_allow)
        self._proxy = settings.fetch_proxy.get_secret_value() if settings.fetch_proxy else None
        self.deadline = time.monotonic() + SECONDS

    def open(self, url: Url, most: int | None = None, deadline: float | None = None) -> Answer:
        for _ in range(MOST_REDIRECTS + 1):
            answer = self._request(url._replace(fragment=""), most or LARGEST, deadline or self.deadline)
            if 200 <= answer.status < 300:
                return answer
            if answer.status not in _REDIRECTS or "Location" not in answer.headers:
                raise _failure(answer)
            try:
                url = parse(urljoin(str(url), str(answer.headers["Location"])))
            except ValueError as error:
                raise ToolError(f"{url.site} redirects to an address that is refused: {error}.") from None
        raise ToolError(f"The page redirects more than {MOST_REDIRECTS} times. Try another source.")

    def _request(self, url: Url, most: int, deadline: float) -> Answer:
        if not self._proxy:
            try:
                return download(url, deadline=deadline, most=most, addresses=lambda *_: self._permitted(url))
            except NoAnswer as error:
                if url.scheme in getproxies():
                    error.args = (f"{error} If this network needs its proxy, the user can set HANDRAIL_FETCH_PROXY.",)
                raise
        # The proxy looks the name up again, and may choose any address that it finds.
        try:
            refused = not all(self._reach.permits(url, address) for address in _addresses(url))
        except socket.gaierror:  # behind a proxy, outside names often do not resolve
            refused = "." not in url.host.strip(".") and not self._reach.names(url)
        if refused:
            raise _refusal(url)
        return download(url, deadline=deadline, most=most, proxy=self._proxy)

    def _permitted(self, url: Url) -> list[str]:
        if permitted := [address for address in _addresses(url) if self._reach.permits(url, address)]:
            return permitted
        raise _refusal(url)


def _addresses(url: Url) -> list[str]:
    return [url.host] if as_ip(url.host) else resolve(url.host, url.port)


def _refusal(url: Url) -> ToolError:
    return ToolError(
        f"{url.site} is a private or local address, so it is refused. The user can name it in HANDRAIL_FETCH_ALLOW."
    )


def _failure(answer: Answer) -> ToolError:
    status = answer.status
    phrase = next((f" {known.phrase}" for known in HTTPStatus if known == status), "")
    advice = _ADVICE.get(status, "Try again later, or try another source.")
    kind = Busy if status in PASSING_STATUSES else ToolError
    return kind(f"{answer.url.site} answered HTTP {status}{phrase}. {advice}")
