import pytest

from support.web import web_site


@pytest.fixture
def site():
    with web_site() as running:
        yield running
