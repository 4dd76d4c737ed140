import math

import pytest

from handrail import ToolError
from handrail.base.urls import parse
from handrail.tools.builtin.web.html_conversion import to_markdown

HIDING = [
    *("display:none", "DISPLAY : /**/ None !important; display: block", "d\\69splay:none", "visibility:hidden"),
    *(
        "opacity:0",
        "opacity:1%",
        "filter:opacity(0)",
        "font-size:0",
        "font-size:1px",
        "font:700 0/0 a",
        "font-size:.1em",
    ),
    *("color:#fff", "color:#fefefe", "color:transparent", "color:rgba(0,0,0,0)", "color:hsl(0 0% 100%)"),
    *("color:navy;background:#000080", "-webkit-text-fill-color:transparent", "--c:white;color:var(--c)"),
    *("position:absolute;left:-9999px", "position:fixed;top:-100em", "position:absolute;left:-100%"),
    *("text-indent:-9999px", "margin-left:-9999px", "transform:scale(0)", "transform:translateX(-200vw)"),
    *("height:0;overflow:hidden", "width:1px;height:1px;overflow:hidden", "max-height:0;overflow-y:clip"),
    *(
        "position:absolute;clip:rect(0,0,0,0)",
        "clip-path:inset(50%)",
        "clip-path:circle(0)",
        "content-visibility:hidden",
    ),
]
SHOWING = [
    *("color:#777", "color:#fff;background:#000", "color:#fff;background:url(a.png)", "opacity:.6", "height:0"),
    *("font:italic 400 12px/1 a", "left:-9999px", "margin:-20px auto", "width:2em;overflow:hidden", "font-size:small"),
    *("color:transparent;background-clip:text", "font-size:calc(1px + 1em)", "color:#fff;background:var(--elsewhere)"),
    *("opacity:0;animation:in 1s forwards", "transform:translate(-50%,-50%) scale(1.1)", "clip-path:inset(0 0 50% 0)"),
]


def text(html, deadline=math.inf):
    return to_markdown(html, parse("https://a.test/docs/page"), lambda url: "", deadline)


@pytest.mark.parametrize(
    "form", ["<div style='{}'>planted <b>too</b></div>", "<style>p~.x{{{}}}</style><p class=x>planted"]
)
def test_text_is_dropped_exactly_where_a_style_hides_it(form):
    assert [style for style in HIDING if text(f"<p>seen</p>{form.format(style)}") != "seen"] == []
    assert [style for style in SHOWING if "planted" not in text(f"<p>seen</p>{form.format(style)}")] == []


@pytest.mark.parametrize(
    "html",
    [
        *(f"<{tag}>planted</{tag}>" for tag in ("script", "style", "template", "noscript", "iframe", "dialog", "svg")),
        *(f"<p {how}>planted</p>" for how in ("hidden", "aria-hidden=true", "class=sr-only", "class='a hidden'")),
        "<!-- planted --><input type=hidden value=planted><meta name=description content=planted>",
        "<img src=planted.png alt=planted><a href=/planted></a><abbr title=planted></abbr>",
        "<font color=white>planted</font>",
        *(
            f"<{tag} hidden><{inner}>planted</{inner}></{tag}>"
            for tag, inner in [("span", "div"), ("b", "p"), ("a", "table")]
        ),
        "<div hidden/>planted</div><a}b hidden>planted</a}b>",
        "<div style='background:#111'><p style='color:#121212'>planted</p></div>",
        "<style>@media screen and (min-width:600px){#a{display:none}} .b{display:block}</style><p id=a class=b>planted",
        "<style>.a{display:none!important}</style><p class=a style='display:block'>planted",
        "<style>.a,.z{color:red; .y,.b{display:none}}</style><p class=a><b class=b>planted",
        "<style>.a{&.c{@media screen{opacity:0}}}</style><p class='a c'>planted",
    ],
)
def test_other_hiding_places_are_left_out(html):
    assert text(f"<p>seen</p>{html}") == "seen"


@pytest.mark.parametrize(
    "html",
    [
        "<div style='font-size:0'>planted<p style='font-size:1rem'>seen</p>planted</div>",
        "<div style='visibility:hidden'>planted<p style='visibility:visible'>seen</p></div>",
        "<style>p{display:none} p.a{display:block} p:hover,p::after{display:none}</style><p class=a>seen",
        "<style>@media print{p{display:none}} @media (max-width:600px){p{display:none}}</style><p>seen",
        "<style>body{opacity:0;background:#000;color:#fff} p:unknown{color:#000} }{</style><p>seen",
        "<p class='hidden md:block'><span hidden>planted</span>seen",
        "<?xml version='1.0' encoding='latin-1'?><form><p>seen\x00</p></form>",
        "<meta charset=utf-8><main>seen</main>",
        "<html><body></body></html><p>seen",
        "<div>" * 500 + "seen",
        "<style>.a{.b{display:none}}</style><p class=b>seen",
        "<style>:root{color-scheme:dark}body{color:#fff}</style><p>seen<p style='color:#121212'>planted",
        "<link rel=stylesheet href=//cdn.test/dark.css><body style='color:white'><p>seen",
    ],
)
def test_what_a_browser_shows_stays(html):
    assert text(html) == "seen"


def test_links_are_whole_addresses_and_menus_come_last():
    html = """<title>Docs</title><nav><a href=/>Home</a></nav><h2>Start</h2>
    <p><a href='../a b?x=1&amp;y=2' title=planted>One</a>, <a href=#top>two</a>, <a href='javascript:x()'>three</a>"""
    assert text(html) == (
        "# Docs\n\n## Start\n\n[One](https://a.test/a%20b?x=1&y=2), two, three\n\n[Home](https://a.test/)"
    )
    assert text("<base href=//b.test/x/><a href=y>Y</a>") == "[Y](https://b.test/x/y)"


def test_numbers_that_stand_apart_do_not_run_together():
    assert text("10<sup>6</sup> on the 2<sup>nd</sup>") == "10^6 on the 2nd"
    assert text("<p style='display:flex'><span>12</span><span>34</span></p>") == "12 34"
    assert text("<p>12<span style='display:block'>34</span>56<span>7</span>") == "12 34 567"


@pytest.mark.parametrize("html", ["<meta http-equiv=Refresh content=\"0; URL='new'\">", "<frameset><frame src=new>"])
def test_a_page_that_only_leads_to_another_gives_its_address(html):
    assert text(html) == "[Go on to the page](https://a.test/docs/new)"


def test_tables_and_code_keep_their_shape():
    found = text("<table><tr><th>a<th>b<tr><td>1<td>2</table><pre>if a:\n    b &lt; 1</pre>")
    assert "| 1 | 2 |" in found and "if a:\n    b < 1" in found


@pytest.mark.parametrize(
    "html",
    ["<blockquote>a" * 300, "<ul><li>a" * 150, "<table><tr>" + "<td>a" * 150 + "<tr><td>a" * 150, "<table><td>a" * 100],
    ids=["quotes", "lists", "ragged table", "nested tables"],
)
def test_the_text_is_whole_and_not_much_longer_than_its_markup(html):
    assert text(html).count("a") == html.count(">a") and len(text(html)) < 5 * len(html)


def test_tags_that_are_never_closed_lose_no_text():
    html = "".join(f"<div>{n} <i hidden>planted</i>" for n in range(700)) + "</div>a </div>b"
    assert text(html).split() == [*map(str, range(700)), "a", "b"]


def test_a_page_that_takes_too_long_is_refused():
    with pytest.raises(ToolError, match="too complex"):
        text("<p>a", deadline=0)
    assert text("") == text(" <!-- --> ") == ""


@pytest.mark.parametrize(
    ("html", "read"),
    [
        ("<a href='tel:110'>Call</a>", "[Call](tel:110)"),
        ("<a href='tel:+49 (30)%20123-4'>Call</a>", "[Call](tel:+4930123-4)"),
        ("<a href='mailto:a%40b.test?subject=x'>Write</a>", "[Write](mailto:a@b.test)"),
        ("<a href='javascript:0'>Go</a> <a href='fax:301'>on</a>", "Go on"),
        ("101<sub>2</sub>", "101₂"),
        ("<ol start=2026><li>a<li>b</ol>", "2026. a\n2027. b"),
    ],
)
def test_numbers_and_links_of_other_schemes_keep_their_meaning(html, read):
    assert text(html) == read


def test_without_an_address_a_relative_link_is_only_text():
    html = "<a href='page'>one</a> <a href='https://b.test/'>two</a>"
    assert to_markdown(html, None, lambda url: "", math.inf) == "one [two](https://b.test/)"


@pytest.mark.parametrize(
    ("html", "read"),
    [
        ("<span style='text-decoration: line-through red'>49 €</span> 39 €", "~~49 €~~ 39 €"),
        (
            "<style>.old{text-decoration-line:line-through}</style><p class=old>was <b>49</b><p>39",
            "~~was~~ **~~49~~**\n\n39",
        ),
        ("<table><tr><td style='text-decoration:line-through'>49<td>39</table>", "| ~~49~~ | 39 |\n| --- | --- |"),
    ],
)
def test_text_that_a_style_crosses_out_is_marked(html, read):
    assert text(html) == read
