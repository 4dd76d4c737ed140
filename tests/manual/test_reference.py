import pytest
from manual.reference import DOCS, PAGES, regenerated

import handrail


@pytest.mark.parametrize("page", PAGES)
def test_the_page_is_up_to_date(page):
    assert (DOCS / page).read_text("utf-8") == regenerated(page), "Run: uv run python tests/manual/reference.py"


def test_the_api_page_has_every_public_name():
    page = (DOCS / "api.md").read_text("utf-8")
    assert [name for name in handrail.__all__ if f"## {name}\n" not in page and f"`{name}" not in page] == []
