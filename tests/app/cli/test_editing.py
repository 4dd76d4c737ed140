import pytest
from hypothesis import given
from hypothesis import strategies as st

from handrail.base.text import revealed
from handrail.cli.input.editor import as_text, from_text

PIECES = [
    "a",
    "ü",
    " ",
    "\n",
    "\r\n",
    "\r",
    "\x1b",
    "\u200b",
    "\U000e0041",
    "===== to =====",
    "=",
    "<U+0041>",
    "#",
    '"',
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
MAIL = {"to": ["a@example.com"], "subject": "Hi", "body": "Dear Ann,\r\n\r\nBye\r\n"}


@given(st.dictionaries(TEXTS, TEXTS | st.none() | st.integers() | st.lists(TEXTS, max_size=2), max_size=3))
def test_what_is_not_touched_comes_back_exactly_and_nothing_is_invisible(args):
    text = as_text(args)
    assert (from_text(text, args), from_text(text.rstrip("\n"), args), revealed(text)) == (args, args, text)


def test_text_is_typed_as_it_is_meant():
    text = as_text(MAIL).replace("Hi", 'Re: "42" # C:\\new').replace("Bye", "  One\nTwo\n\n")
    assert "===== body =====\nDear Ann,\n\n" in text
    assert from_text(text, MAIL) == MAIL | {
        "subject": 'Re: "42" # C:\\new',
        "body": "Dear Ann,\r\n\r\n  One\r\nTwo\r\n",
    }


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("]", "", "to is not JSON"),
        ("subject", "body", "two headings for body"),
        ("body =====", "body ===== Dear", "must be a heading"),
        ("===== to (JSON) =====", "", "below its heading"),
    ],
)
def test_a_damaged_edit_is_refused(old, new, message):
    with pytest.raises(ValueError, match=message):
        from_text(as_text(MAIL).replace(old, new), MAIL)
