"""The manual's links and paths lead somewhere, and every page can be reached."""

import ast
import json
import re
from urllib.parse import unquote

import pytest
from markdown_it import MarkdownIt

from support.processes import ROOT

PAGES = [
    path
    for pattern in ("*.md", "docs/*.md", "examples/*/*.md", "notebooks/*.ipynb")
    for path in sorted(ROOT.glob(pattern))
]


def tokens(page):
    text = page.read_text("utf-8")
    if page.suffix == ".ipynb":
        cells = [cell for cell in json.loads(text)["cells"] if cell["cell_type"] == "markdown"]
        text = "\n\n".join("".join(cell["source"]) for cell in cells)
    return MarkdownIt().enable("table").parse(text)


def anchors(page):
    """As GitHub makes them of the headings."""
    found = tokens(page)
    titles = [found[index + 1].content for index, token in enumerate(found) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    """The file and anchor of each link or picture within the repository."""
    for child in (child for token in tokens(page) for child in token.children or ()):
        if (address := child.attrs.get("href") or child.attrs.get("src")) and "://" not in address:
            path, _, anchor = unquote(address).partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_each_link_leads_to_a_file_and_a_heading(page):
    broken = [
        (path, anchor) for path, anchor in links(page) if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    assert set(ROOT.glob("docs/*.md")) - {path for path, _ in links(ROOT / "README.md")} == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_each_source_file_that_a_page_names_exists(page):
    folders = "app|base|benchmarks|deploy|examples|gate|graph|models|prompts|store|tests|tools"
    named = re.findall(rf"(?<![\w/.-])(?:{folders})/[\w/-]+\.(?:py|sql|txt|jsonl)\b", page.read_text("utf-8"))
    assert [name for name in named if not (ROOT / name).exists()] == []


@pytest.mark.parametrize("guide", ["graph/wiring.py", "gate/__init__.py"])
def test_each_file_that_a_guide_to_the_source_names_exists(guide):
    path = ROOT / guide
    named = re.findall(r"[\w./]+\.py", ast.get_docstring(ast.parse(path.read_text("utf-8"))))
    assert named and [name for name in named if not ((path.parent / name).exists() or (ROOT / name).exists())] == []
