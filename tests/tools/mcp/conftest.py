import pytest

from support.mcp_servers import Stage


@pytest.fixture
def stage(tmp_path, monkeypatch):
    monkeypatch.setattr("handrail.base.secrets._known", set())
    monkeypatch.setattr("mcp.client.stdio.PROCESS_TERMINATION_TIMEOUT", 0.05)
    with Stage(tmp_path / "server") as staged:
        yield staged
