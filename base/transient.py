"""Tells an error that may pass by itself from one that will come again."""

_STATUSES = (408, 429, 502, 503, 504)
_KINDS = {"ConnectionError", "TimeoutError", "Timeout", "TimeoutException", "NetworkError", "RemoteProtocolError"}


def is_transient(error: BaseException) -> bool:
    """By class name, because requests, httpx and the standard library each have their own connection errors."""
    status = getattr(getattr(error, "response", None), "status_code", None)
    return status in _STATUSES or any(kind.__name__ in _KINDS for kind in type(error).__mro__)
