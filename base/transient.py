"""Tells a transient error from a permanent one."""

_STATUSES = (408, 429, 502, 503, 504)
_KINDS = {"ConnectionError", "TimeoutError", "Timeout", "TimeoutException", "NetworkError", "RemoteProtocolError"}


def is_transient(error: BaseException) -> bool:
    """Match by class name, because requests, httpx and the standard library each have their own errors."""
    status = getattr(getattr(error, "response", None), "status_code", None)
    return status in _STATUSES or any(kind.__name__ in _KINDS for kind in type(error).__mro__)
