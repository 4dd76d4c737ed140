import importlib.util
import os

import pytest

from support.processes import program


@pytest.fixture(scope="session", autouse=True)
def parts():
    if not importlib.util.find_spec("aegra_api"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs the extra `server`")
    program("redis-server")
