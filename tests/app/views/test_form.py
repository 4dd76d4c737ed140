"""What an edit keeps of a text, and how its difference is shown."""

import re

from hypothesis import given
from hypothesis import strategies as st

from handrail.views.diff import difference
from handrail.views.form import Field

TEXTS = st.lists(st.sampled_from(["a", "bc ", "1.5", "\n", "\r\n", "\r", "❤️", "x " * 90])).map("".join)


def joined(spans, without):
    return "".join(span.text for span in spans if span.kind != without)


@given(TEXTS, TEXTS)
def test_a_difference_holds_both_texts_whole(before, after):
    spans = difference(before, after)
    assert (joined(spans, "added"), joined(spans, "removed")) == (before, after)


def test_a_difference_shows_the_changed_words_and_little_else():
    before = "".join(f"Line {number} of the letter.\n" for number in range(3000))
    spans = difference(
        before, before.replace("Line 7 of", "Line 7 in").replace("2500 of the letter", "2500 of the mail")
    )
    assert [span.text for span in spans if span.kind in ("removed", "added")] == ["of", "in", "letter", "mail"]
    assert len(joined(spans, "skipped")) < 600


@given(TEXTS)
def test_typing_at_the_end_keeps_every_line_end(text):
    field = Field("body", text, [])
    assert field.text == re.sub(r"\r\n?", "\n", text)
    assert field.read(field.text + "!") == text + "!"


def test_a_new_line_among_mixed_line_ends_gets_the_commonest():
    assert Field("body", "a\r\nb\nc\r\nd", []).read("a\nnew\nb\nc\nd") == "a\r\nnew\r\nb\nc\r\nd"


def test_json_spells_out_only_what_is_invisible():
    assert Field("to", ["Zoë", "a\u202eb"], []).text == '["Zoë", "a\\u202eb"]'
