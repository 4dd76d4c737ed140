import os
import sys
from pathlib import Path

import pytest

from support.command import handrail
from support.mcp_oauth import oauth_server

BROWSER = "import sys, httpx; httpx.get(sys.argv[1], follow_redirects=True, trust_env=False, timeout=30)"


@pytest.mark.slow
def test_a_login_serves_later_commands_until_it_is_forgotten(monkeypatch):
    monkeypatch.setenv("BROWSER", f'"{sys.executable}" -c "{BROWSER}" %s')
    with oauth_server() as provider:
        Path(os.environ["HANDRAIL_CONFIG"]).write_text(f'[mcp_servers.tickets]\nurl = "{provider.url}"\n')
        assert "Choose from: tickets" in handrail("login", "ticket", code=2).stderr
        assert "handrail login" in handrail("tools").stderr
        assert "Logged in to tickets" in handrail("login", "tickets").stderr
        assert "whoami" in handrail("tools").stdout
        assert "revoked" in handrail("login", "--forget", provider.url).stderr
        assert provider.access == {}
