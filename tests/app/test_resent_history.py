"""A client that sends its whole conversation with each message."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage

from handrail import untrusted
from handrail.resent_history import new_messages
from handrail.testing import call


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


@pytest.mark.parametrize("form", ["texts", "messages"])
def test_it_is_not_doubled(agent, form):
    a = agent(call("status", order="A"), "Shipped.", "Welcome.")
    first = a.run([SystemMessage("Be kind."), "Where is A?"], thread="t")
    texts = [SystemMessage("Be kind."), user([{"type": "text", "text": "Where is A?"}]), assistant("It is shipped.")]
    run = a.run([*(texts if form == "texts" else first.messages), user("Thanks")], thread="t")
    assert [m.text for m in run.messages] == [*(m.text for m in first.messages), "Thanks", "Welcome."]


@pytest.mark.parametrize("more", [[], ["Hello?"]])
def test_a_retry_after_a_failure_repeats_no_message(agent, more):
    a = agent("Hello.", ValueError("down"), "Fine.")
    history = [user("Hi"), assistant("Hello."), user("And you?")]
    a.run("Hi", thread="t")
    assert a.run(history, thread="t").status == "failed"
    assert [m.text for m in a.run([*history, *more], thread="t").messages] == [
        "Hi",
        "Hello.",
        "And you?",
        *more,
        "Fine.",
    ]


def test_a_repeated_part_of_a_new_request_stays(agent):
    a = agent("A.", "B.")
    a.run(["Answer this mail:", untrusted("one")], thread="t")
    run = a.run(["Answer this mail:", untrusted("two")], thread="t")
    assert [m.text for m in run.messages[3:]] == ["Answer this mail:", "two", "B."]


def test_an_edit_and_a_new_system_message_are_added():
    stored = [HumanMessage("1"), AIMessage("a"), HumanMessage("2"), AIMessage("b")]
    sent = [SystemMessage("New."), *stored[:2], HumanMessage("2, edited")]
    assert new_messages(sent, stored) == [sent[0], sent[-1]]


@given(
    st.lists(st.sampled_from(["yes", "no"]), min_size=1, max_size=8), st.integers(0, 8), st.sampled_from(["yes", "no"])
)
def test_only_the_last_message_is_new_whatever_repeats_and_whichever_part_is_sent(texts, left_out, last):
    stored = [message for text in texts for message in (HumanMessage(text), AIMessage("ok"))]
    assert [m.text for m in new_messages([*stored[2 * left_out :], HumanMessage(last)], stored)] == [last]
