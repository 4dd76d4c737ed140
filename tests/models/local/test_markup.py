from hypothesis import given
from hypothesis import strategies as st

from handrail.models.local import markup

values = st.recursive(
    st.none() | st.integers() | st.text('ab"\\{}[],ü\n'),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("a},]"), inner, max_size=3),
    max_leaves=6,
)


@given(st.dictionaries(st.text("ab"), values, max_size=3), st.sampled_from(["},", "}]"]))
def test_no_prefix_of_a_call_is_read_as_finished(arguments, ending):
    text = f" {markup.dump(arguments)}{ending}"
    assert not any(markup.finished_arguments(text[:end]) for end in range(len(text)))
    assert markup.finished_arguments(text + "</") == (markup.dump(arguments), ending == "},")


@given(st.lists(st.sampled_from(["<", "tool", "_call", ">", "<tool_", "call>", "a < b", " ", "<tool_call>"])))
def test_an_answer_is_streamed_up_to_any_markup_however_it_is_split(pieces):
    assert "".join(markup.before_any_call(pieces)) == "".join(pieces).partition("<tool_call>")[0]


def test_plain_text_is_not_held_back():
    assert list(markup.before_any_call(["1", " < 2", "."])) == ["1", " < 2", "."]
