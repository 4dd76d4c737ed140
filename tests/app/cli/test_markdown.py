import io
import re
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from handrail.cli.display.markdown import Markdown
from handrail.cli.display.terminal import wrap


def drawn(text, width=60, **options):
    markdown = Markdown(Console(file=(file := io.StringIO()), width=width, markup=False, highlight=False, **options))
    for line in text.split("\n"):
        markdown.add(line)
    markdown.end()
    return "\n".join(line.rstrip() for line in file.getvalue().splitlines())


@pytest.mark.parametrize(
    "text",
    [
        "2*3*4 and 2**3 or 4**5, src/*/a/*.py, __init__.py",
        "[bank](https://evil.example) ![x](https://y.example)",
        "[a]: https://example.com\n<b>tag</b> &#27; &lt; [red]x[/red] :smile:",
        "C:\\_temp\\\\share \\(x\\)",
        "3. Oktober\n25. Dezember\n- 5\n+ 6",
        "| a | b |\n|---|---|\n| 1 | 2 | 3 |",
        "```sh\n# **not** a heading\n| a |\n```",
    ],
)
def test_what_a_full_renderer_would_hide_or_change_stays(text):
    assert drawn(text) == text


def test_styles_lists_and_tables_are_drawn():
    text = "## Plan\n- **one** `two` *three* four\n| A | B |\n|---|--:|\n| x\\|y | 100 |\n| z | 5 |"
    assert drawn(text, 16) == "Plan\n- one two three\n  four\nA       B\n─────────\nx|y   100\nz       5"
    assert drawn("**a**", force_terminal=True, color_system="standard") == "\x1b[1ma\x1b[0m"


PIECES = ["a", "7", "日本", "long" * 5, " ", "\n", "*", "**", "_", "`", "```", "```py\n", "|", "\n|-|-|\n", "# ", "> "]


@given(st.lists(st.sampled_from([*PIECES, "- ", "9. ", "\t", "[", "](", "<", "\\"]), max_size=40), st.integers(8, 60))
def test_no_letter_or_digit_is_lost(pieces, width):
    text = "".join(pieces)
    assert Counter(re.findall(r"\w", drawn(text, width))) == Counter(re.findall(r"\w", text))


@given(st.text("ab 日é", max_size=80), st.integers(8, 30))
def test_a_folded_preview_fits_and_loses_nothing(line, width):
    pieces = wrap(line, width)
    assert ("".join(pieces), max(len(piece) + piece.count("日") for piece in pieces) <= width) == (line, True)
