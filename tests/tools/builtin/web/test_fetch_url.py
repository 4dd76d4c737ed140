import gzip
import io
import re
import ssl
import time

import pytest
import trustme

from handrail import Agent, SetupError, ToolError
from handrail.testing import ScriptedModel, call
from handrail.tools.builtin.web import page_client
from handrail.tools.builtin.web.fetch_url import PAGE_CHARS, fetch_url
from support.web import web_site


@pytest.fixture
def fetch(site):
    return fetch_url.using(fetch_allow=[site.host])


def test_a_page_comes_as_text_under_its_final_address(site, fetch):
    site.serve("/new", "<link rel=stylesheet href=a.css><p>Hel\u200blo\U000e0041 <a href=b>B</a><p class=x>planted")
    site.serve("/a.css", ".x{display:none}", kind="text/css")
    assert fetch(site.serve("/old", "", 301, Location="/new") + "#x") == f"{site.url}/new\n\nHello [B]({site.url}/b)"


@pytest.mark.parametrize(
    ("body", "kind", "text"),
    [
        ("<p>Grüße €".encode(), "text/html", "Grüße €"),
        ("<p>Grüße €".encode("cp1252"), "text/html; charset=ISO-8859-1", "Grüße €"),
        ("<meta charset=shift_jis><p>日本語".encode("shift_jis"), "text/html", "日本語"),
        ("<p>Grüße".encode("utf-16"), "text/html; charset=nonsense", "Grüße"),
        (b"<!DOCTYPE html><p>a<p hidden>b", None, "a"),
        ("a;<b>ü\r\n1;2".encode("utf-8-sig"), "text/csv", "a;<b>ü\n1;2"),
        (b'{"a": 1}', "application/json", '{"a": 1}'),
    ],
)
def test_text_is_read_however_it_is_sent(site, fetch, body, kind, text):
    url = site.serve("/", gzip.compress(body), kind=kind, Content_Encoding="gzip")
    assert fetch(url) == f"{url}\n\n{text}"


@pytest.mark.slow
def test_a_pdf_is_known_by_its_content(site, fetch):
    from reportlab.pdfgen.canvas import Canvas

    canvas = Canvas(file := io.BytesIO())
    canvas.drawString(70, 700, "The rent is 900 euros.")
    canvas.save()
    assert "The rent is 900 euros." in fetch(site.serve("/a", file.getvalue(), kind="application/octet-stream"))


def test_pages_fit_together_and_come_from_one_download(site, fetch):
    words = [f"w{number}" for number in range(4000)]
    url = site.serve("/", " ".join(words), kind="text/plain")
    pages = [fetch(url, page) for page in (1, 2, 3)]
    assert pages[0].endswith("[Page 1 of 3. For more, call again with page=2.]") and len(pages[0]) < PAGE_CHARS + 100
    assert re.findall(r"w\d+", "".join(pages)) == words and site.paths == ["/"]
    with pytest.raises(ToolError, match="no page 4"):
        fetch(url, 4)
    with pytest.raises(ToolError, match="private or local"):
        fetch_url(url, 2)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"])
def test_loopback_is_refused_however_it_is_spelt(site, host):
    with pytest.raises(ToolError, match=r"private or local.*HANDRAIL_FETCH_ALLOW"):
        fetch_url(f"http://{host}:{site.server_port}/")
    assert site.requests == []


def test_neither_a_redirect_nor_a_style_sheet_leads_to_what_is_refused(site, fetch):
    with web_site() as other:
        with pytest.raises(ToolError, match="private or local"):
            fetch(site.serve("/", "", 302, Location=other.url))
        site.serve("/a.css", "", 302, Location=other.url)
        assert (
            fetch(site.serve("/", f"<link rel=stylesheet href=a.css><link rel=stylesheet href={other.url}>a"))[-1]
            == "a"
        )
        assert other.requests == []


def test_the_address_that_was_checked_is_the_one_connected_to(site, monkeypatch):
    lookups = []
    monkeypatch.setattr(page_client, "resolve", lambda host, port: lookups.append(host) or ["127.0.0.1"])
    site.serve("/", "Hello")
    url = f"http://wiki.invalid:{site.server_port}/"
    assert fetch_url.using(fetch_allow="wiki.invalid")(url).endswith("Hello")
    assert (lookups, site.requests[0].headers["Host"]) == (["wiki.invalid"], f"wiki.invalid:{site.server_port}")
    with pytest.raises(ToolError, match="private or local"):
        fetch_url(url)


def test_a_proxy_is_used_only_when_the_settings_name_it(site, fetch, monkeypatch):
    with web_site() as proxy:
        for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, proxy.url)
        url, _ = site.serve("/", "direct"), proxy.serve("/", "by proxy")
        assert fetch(url).endswith("direct")
        through = {"fetch_proxy": f"http://me:p%40ssword@{proxy.host}"}
        assert fetch.using(**through)(url).endswith("by proxy")
        with pytest.raises(ToolError, match="private or local"):
            fetch_url.using(**through)(url)
        assert [(r.path, r.headers["Proxy-Authorization"]) for r in proxy.requests] == [(url, "Basic bWU6cEBzc3dvcmQ=")]


def test_certificates_are_checked_against_the_name(tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("localhost").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    with web_site(context) as site:
        site.serve("/", "Hello", Content_Length="5")
        fetch = fetch_url.using(fetch_allow=site.host)
        assert fetch(url := f"https://localhost:{site.server_port}").endswith("Hello")
        with pytest.raises(ToolError, match="certificate"):
            fetch(f"https://{site.host}")
        with web_site() as proxy:
            assert fetch.using(fetch_allow="localhost", fetch_proxy=proxy.host)(url).endswith("Hello")
            assert proxy.paths == [f"localhost:{site.server_port}"]


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ({"status": 404}, "HTTP 404 Not Found. Check the address"),
        ({"status": 302, "Location": "/"}, "redirects more than 10 times"),
        ({"status": 302, "Location": "file:///a"}, "only addresses that start with http"),
        ({"body": b"\x89PNG", "kind": "image/png"}, "of type image/png"),
        ({"body": bytes(100), "kind": "application/zip"}, "of type application/zip"),
        ({"body": "a" * 200_000}, "larger than 0.1 MB"),
        ({"Content_Length": "200000"}, "larger than 0.1 MB"),
        ({"body": gzip.compress(bytes(5_000_000)), "Content_Encoding": "gzip"}, "larger than 0.1 MB"),
        ({"body": gzip.compress(b"abc")[:-9], "Content_Encoding": "gzip"}, "damaged"),
        ({"body": "a", "Content_Encoding": "gzip, gzip"}, "compressed in a way"),
        ({"body": "a", "Content_Length": "9"}, "connection .* failed"),
    ],
)
def test_a_failure_says_what_it_was(site, fetch, monkeypatch, answer, said):
    monkeypatch.setattr(page_client, "MAX_DOWNLOAD_BYTES", 100_000)
    with pytest.raises(ToolError, match=said):
        fetch(site.serve("/", **answer))


@pytest.mark.parametrize("start", [b"HTTP/1.0 200 OK\r\nX: ", b"HTTP/1.0 200 OK\r\n\r\n"], ids=["headers", "body"])
def test_a_server_that_drips_is_left_at_the_deadline(site, fetch, monkeypatch, start):
    def drip(request):
        request.wfile.write(start)
        for _ in range(1000):
            request.wfile.write(b"a")
            time.sleep(0.01)

    monkeypatch.setattr(page_client, "TIMEOUT_SECONDS", 0.15)
    with pytest.raises(ToolError, match="took too long"):
        fetch(site.serve("/", drip))


def test_an_agent_tries_again_after_a_passing_failure_and_never_asks_about_an_invalid_address(site, fetch, monkeypatch):
    monkeypatch.setattr("handrail.gate.execution.BACKOFF_SECONDS", (0, 0))
    site.serve("/", lambda request: request.answer("Hello", 503 if len(site.requests) == 1 else 200))
    model = ScriptedModel(call("fetch_url", url=site.host), call("fetch_url", url=f"http://me:pw@{site.host}"), "ok")
    run = Agent(model, [fetch], store=":memory:").run("go")
    assert [made.status for made in run.calls] == ["done", "invalid"] and run.calls[0].args == {"url": f"{site.url}/"}
    assert "user name or password" in model.requests[-1][-1].text


@pytest.mark.parametrize("entry", ["*", "10.0.0.0/99", "wiki/page"])
def test_a_bad_entry_in_the_settings_is_named(entry):
    with pytest.raises(SetupError, match=f"HANDRAIL_FETCH_ALLOW: '{re.escape(entry)}' is not a host"):
        fetch_url.using(fetch_allow=entry)
