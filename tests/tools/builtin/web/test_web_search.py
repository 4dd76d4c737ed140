import pytest

from handrail import ToolError
from handrail.tools.builtin.web.web_search import web_search

DUCKDUCKGO = """<div class="result__body"><h2><a>Cats</a></h2>
<a href="//duckduckgo.com/l/?uddg=https%3A%2F%2Fcats.test%2Fa&rut=1">All about <b>cats</b>.</a></div>"""


@pytest.fixture
def searxng(site):
    return web_search.using(search_url=f"http://me:pass%20word@{site.host}/searx/")


@pytest.fixture
def keyless(site, monkeypatch):
    """The real ddgs, with one engine, whose address is the stand-in's."""
    from ddgs.engines import ENGINES

    engine = ENGINES["text"]["duckduckgo"]
    monkeypatch.setattr(engine, "search_url", f"{site.url}/html")
    monkeypatch.setitem(ENGINES, "text", {"duckduckgo": engine})
    for name in ("DDGS_PROXY", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"):
        monkeypatch.delenv(name, raising=False)
    return web_search


def test_searxng_gives_five_short_hits(site, searxng):
    hits = [{"url": f"https://a.test/{n // 2}", "title": "A\n\u200btitle", "content": "x" * 900} for n in range(20)]
    site.serve("/searx/search", {"results": [{"url": None}, {"url": "magnet:?x"}, *hits], "unresponsive_engines": []})
    entries = searxng("!! Käse & brot").split("\n\n")
    assert entries == [f"{n + 1}. A title\nhttps://a.test/{n}\n{'x' * 299}…" for n in range(5)]
    assert site.requests[0].query == {"q": "Käse & brot", "format": "json"}
    assert site.requests[0].headers["Authorization"] == "Basic bWU6cGFzcyB3b3Jk"


def test_searxng_with_nothing_found(site, searxng):
    site.serve("/searx/search", {"results": [], "unresponsive_engines": []})
    assert searxng("cats") == "No results. Try fewer or other words."
    with pytest.raises(ToolError, match="a few keywords"):
        searxng(" ")


@pytest.mark.parametrize(
    ("body", "status", "said"),
    [
        ({"results": [], "unresponsive_engines": [["brave", "too many requests"]]}, 200, "brave: too many requests"),
        ("Too Many Requests", 429, "rate limit"),
        ("Forbidden", 403, "list json under search.formats"),
        ({"error": "search error"}, 500, "HTTP 500.*search error"),
        ("<html>", 200, "cannot be read.*HANDRAIL_SEARCH_URL"),
    ],
)
def test_a_failing_searxng_is_not_taken_for_an_empty_result(site, searxng, body, status, said):
    site.serve("/searx/search", body, status)
    with pytest.raises(ToolError, match=said):
        searxng("cats")


@pytest.mark.slow
def test_search_works_without_a_key(site, keyless):
    site.serve("/html", DUCKDUCKGO)
    assert keyless("cats") == "1. Cats\nhttps://cats.test/a\nAll about cats."
    assert site.requests[0].query["q"] == "cats"


@pytest.mark.slow
@pytest.mark.parametrize(("status", "said"), [(202, "rate limit"), (429, "rate limit"), (500, "HTTP 500")])
def test_a_keyless_search_tells_a_refusal_from_an_empty_result(site, keyless, status, said):
    site.serve("/html", "<p>Nothing")
    assert keyless("cats") == "No results. Try fewer or other words."
    site.serve("/html", "<p>Nothing", status)
    with pytest.raises(ToolError, match=f"duckduckgo: {said}"):
        keyless("cats")


@pytest.mark.slow
def test_an_engine_that_hangs_up_is_an_error(site, keyless):
    site.serve("/html", lambda request: None)
    with pytest.raises(ToolError, match="could not be reached"):
        keyless("cats")
