from hypothesis import given
from hypothesis import strategies as st

from handrail.models.steering import markup


@given(st.lists(st.sampled_from(["<", "tool", "_call", ">", "<tool_", "call>", "a < b", " ", "<tool_call>"])))
def test_an_answer_is_streamed_up_to_any_markup_however_it_is_split(pieces):
    assert "".join(markup.before_any_call(pieces)) == "".join(pieces).partition("<tool_call>")[0].rstrip()


def test_plain_text_is_not_held_back():
    assert list(markup.before_any_call(["1", " < 2", "."])) == ["1", " < 2", "."]


def test_an_answer_ends_where_the_list_would_go_on():
    pieces = ["One", "\n", "Two", "\n\n", "Req", "uest:", " more"]
    assert "".join(markup.before_any_call(pieces, ["\nRequest:"])) == "One\nTwo"
