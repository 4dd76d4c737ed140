import os
import shutil
import tempfile

import pytest
from hypothesis import settings

# The tests start Python dozens of times, and each start would compile LangGraph anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")


@pytest.fixture(scope="module", autouse=True)
def runtime_folder():
    """No test sees the user's embedded model. A worker that a test starts ends when this folder is removed."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_RUNTIME_DIR", folder := tempfile.mkdtemp())
        yield
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture(autouse=True)
def isolated(tmp_path_factory, monkeypatch):
    """No test sees the user's settings, keys or store."""
    for name in list(os.environ):
        if name.startswith(("HANDRAIL_", "OPENAI_", "OLLAMA_", "ANTHROPIC_", "LANGSMITH_", "LANGCHAIN_")):
            monkeypatch.delenv(name)
    monkeypatch.setattr("handrail.models.failures.BACKOFF_SECONDS", (0, 0, 0))
    monkeypatch.setattr("handrail.models.failures.RATE_LIMIT_SECONDS", (0,) * 6)
    home = tmp_path_factory.mktemp("user")
    (home / "config.toml").touch()
    monkeypatch.setenv("HANDRAIL_CONFIG", str(home / "config.toml"))
    monkeypatch.setenv("HANDRAIL_STORE", str(home / "handrail.db"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "config"))
    monkeypatch.setenv("XDG_DATA_HOME", str(home / "data"))


@pytest.fixture(scope="session")
def postgres():
    """A PostgreSQL server that tests share. One that stops it starts it again."""
    from support.postgres import postgres_server

    with postgres_server() as running:
        yield running


@pytest.fixture
def postgres_url(postgres):
    """A new, empty database."""
    yield (url := postgres.database())
    postgres.drop(url)


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def each_store(request, isolated, monkeypatch):
    """The store's location, which is in the settings too. A test that uses it runs once on each engine."""
    if request.param == "postgresql":
        monkeypatch.setenv("HANDRAIL_STORE", request.getfixturevalue("postgres_url"))
    return os.environ["HANDRAIL_STORE"]


@pytest.fixture
def shop():
    from support.agents import Shop

    return Shop()


@pytest.fixture(params=["sync", "async"])
def agent(request, shop):
    """Makes an agent with a scripted model. A test that uses it runs once sync and once async."""
    from support.agents import assert_paired, scripted

    made = []

    def make(*turns, tools=None, **options):
        made.append(scripted(list(turns), tools or shop.tools, request.param == "async", **options))
        return made[-1]

    yield make
    for driver in made:
        driver.model.assert_done()
        for messages in driver.model.requests:
            assert_paired(messages)


@pytest.fixture
def server(monkeypatch):
    """A scripted model server, which every provider is pointed at."""
    from support.chat_server import chat_server

    with chat_server() as running:
        for name, value in running.env.items():
            monkeypatch.setenv(name, value)
        yield running
