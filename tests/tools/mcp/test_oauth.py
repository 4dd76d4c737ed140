import logging
import stat

import httpx
import pytest
from mcp.shared.auth import OAuthClientInformationFull

from handrail import SetupError, mcp, mcp_servers
from handrail.base.logins import logins_folder
from handrail.base.secrets import hide_known
from handrail.base.settings import Settings, data_folder
from handrail.testing import call
from handrail.tools import ToolError, read_file
from support.agents import scripted
from support.mcp_oauth import oauth_server
from support.processes import free_port
from support.web import web_site


@pytest.fixture(autouse=True)
def browser(monkeypatch):
    """Follows a login's redirects, and lists the addresses that were opened."""
    opened = []

    def visit(url):
        opened.append(url)
        return httpx.get(url, follow_redirects=True, verify=False, trust_env=False, timeout=30)

    monkeypatch.setattr("handrail.base.secrets._known", set())
    monkeypatch.setattr("webbrowser.open", visit)
    return opened


@pytest.fixture
def provider():
    with oauth_server() as running:
        yield running


def whoami(server):
    return scripted([call("whoami"), "Done."], [server]).run("Go", on_approval=lambda _: True).calls[0].result


@pytest.mark.parametrize("sse", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_one_login_lasts_and_its_tokens_stay_private(browser, caplog, monkeypatch, sse):
    caplog.set_level(logging.INFO)
    with oauth_server(sse=sse) as provider:
        with mcp(provider.url) as server:
            assert (server.tools(), "Log in with" in server.problem, browser) == ((), True, [])
            server.login()
            assert [each.name for each in server.tools()] == ["whoami"]
        monkeypatch.setattr("handrail.base.secrets._known", set())  # as in a new process
        with mcp(provider.url) as server:
            assert whoami(server) == "You are [secret]"
    assert len(browser) == 1
    for token in [*provider.access, *provider.refresh]:
        assert (hide_known(token), token in caplog.text) == ("[secret]", False)
    (file,) = logins_folder().iterdir()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file.parent, file)] == [0o700, 0o600]
    with pytest.raises(ToolError, match="no tool may touch"):
        read_file.using(workspace=data_folder())(str(file))


@pytest.mark.slow
def test_a_token_is_refreshed_until_the_login_is_revoked(provider, browser):
    with mcp(provider.url) as server:
        server.login()
        server.tools()
        provider.access.clear()
        assert whoami(server) == "You are [secret]"
        provider.access.clear()
        provider.refresh.clear()
        result = whoami(server)
        assert ("Log in with" in result, "may have" in result, len(browser)) == (True, False, 1)
        server.login()
        assert whoami(server) == "You are [secret]"


@pytest.mark.slow
def test_a_logout_revokes_and_forgets_the_tokens(provider):
    with mcp(provider.url) as server:
        server.login()
        assert (server.logout(), provider.access) == (True, {})
        assert (server.tools(), "Log in with" in server.problem) == ((), True)


@pytest.mark.slow
def test_a_token_goes_only_to_its_own_server(provider):
    with mcp(provider.url) as server, web_site() as site, mcp(site.serve("/sse", "", 401)) as other:
        server.login()
        other.tools()
    assert {request.headers["Authorization"] for request in site.requests} == {None}


@pytest.mark.slow
def test_a_declined_login_says_so(provider):
    provider.declines = True
    with pytest.raises(SetupError, match=r"login to the MCP server tickets failed.*The user said no"):
        mcp(provider.url, name="tickets").login()


@pytest.mark.slow
def test_a_server_without_registration_takes_a_client_from_the_settings(monkeypatch):
    monkeypatch.setenv("TICKETS", "my-client-secret")
    client = {"client_id": "mine", "scope": "tickets"}
    redirect = f"http://127.0.0.1:{free_port()}/callback"
    with oauth_server(registration=False) as provider:
        with pytest.raises(SetupError, match="only registered clients"):
            mcp(provider.url).login()
        provider.clients["mine"] = OAuthClientInformationFull(
            **client,
            client_secret="my-client-secret",
            redirect_uris=[redirect],
            token_endpoint_auth_method="client_secret_post",
        )
        oauth = client | {"client_secret": "${TICKETS}", "issuer": provider.origin, "redirect_uri": redirect}
        (server,) = mcp_servers(settings=Settings.load(mcp_servers={"tickets": {"url": provider.url, "oauth": oauth}}))
        with server:
            server.login()
            assert whoami(server) == "You are [secret]"
    assert [token.scopes for token in provider.access.values()] == [["tickets"]]
    assert hide_known("my-client-secret") == "[secret]"


@pytest.mark.parametrize(
    ("server", "options", "said"),
    [
        ("notes", {}, "takes no login"),
        ("notes", {"oauth": {"scope": "read"}}, "oauth goes with a URL"),
        ("http://127.0.0.1/", {"headers": {"authorization": "Bearer my-token"}}, "takes no login"),
        ("http://127.0.0.1/", {"oauth": {"clientId": "a"}}, "Choose from: client_id"),
        ("http://127.0.0.1/", {"oauth": {"client_id": "a"}}, "client_id and issuer"),
    ],
)
def test_a_login_that_cannot_work_names_the_cause(server, options, said):
    with pytest.raises(SetupError, match=said):
        mcp(server, **options).login()
