import os

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated(tmp_path_factory, monkeypatch):
    """No test sees the user's settings, keys or store."""
    for name in list(os.environ):
        if name.startswith(("HANDRAIL_", "OPENAI_", "OLLAMA_", "ANTHROPIC_", "LANGSMITH_", "LANGCHAIN_")):
            monkeypatch.delenv(name)
    home = tmp_path_factory.mktemp("user")
    (home / "config.toml").touch()
    monkeypatch.setenv("HANDRAIL_CONFIG", str(home / "config.toml"))
    monkeypatch.setenv("HANDRAIL_STORE", str(home / "handrail.db"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "config"))
    monkeypatch.setenv("XDG_DATA_HOME", str(home / "data"))
