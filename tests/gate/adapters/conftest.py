from functools import partial

import pytest

from support.hosts import HOSTS, Host


@pytest.fixture(params=["sync", "async"])
def asynchronous(request):
    return request.param == "async"


@pytest.fixture(params=HOSTS)
def host(request, asynchronous):
    """Makes a user's graph from a gate and a script. A test runs with the middleware and the node, sync and async."""
    return partial(Host.of, request.param, asynchronous=asynchronous)
