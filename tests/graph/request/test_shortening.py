"""A history that outgrows the context."""

from itertools import count, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from handrail import tool
from handrail.base.notes import stamp
from handrail.graph.request.shortening import build_prompt, choose_cut, message_tokens
from handrail.inputs import as_messages
from handrail.testing import call
from support.agents import assert_paired


@tool(risk="read")
def page(number: int, words: int = 200) -> str:
    """Read a page."""
    return f"Page {number}: " + "word " * words


def texts(messages):
    return [(message.type, message.text) for message in messages]


def test_requests_fit_and_mostly_begin_alike_and_the_store_keeps_everything(agent):
    a = agent(*(call("page", number=n) for n in range(40)), "Read.", tools=[page], context_window=3000)
    run = a.run("Read the book")
    requests = a.model.requests
    assert max(sum(map(message_tokens, request)) for request in requests) < 3000
    assert all(request[1].text == "Read the book" for request in requests)
    assert (
        [request[-1].text for request in requests[1:]] == [c.result for c in run.calls] == [page(n) for n in range(40)]
    )
    assert sum(texts(later[: len(earlier)]) != texts(earlier) for earlier, later in pairwise(requests)) <= 14
    assert [texts(step.prompt) for step in a.get(run.thread).steps] == list(map(texts, requests))
    assert (run.steps[0].shortened, run.steps[-1].shortened, "left out" in requests[-1][0].text) == (False, True, True)


def test_old_turns_go_first_and_come_back_for_a_larger_model(agent):
    a = agent(*["An answer. " * 50] * 12, context_window=1500)
    for number in range(12):
        a.run(f"Question {number}", thread="t")
    assert (a.model.requests[-1][1].type, a.model.requests[-1][-3].text) == ("human", "Question 10")
    assert len(a.model.requests[-1]) < 20
    larger = agent("ok")
    larger.run("Question 12", thread="t")
    assert len(larger.model.requests[0]) == 26


def test_a_result_larger_than_the_context_is_cut_and_says_so(agent):
    a = agent(call("page", number=1, words=3000), "Read.", tools=[page], context_window=1000)
    assert a.run("go").calls[0].result == page(1, 3000)
    assert (1000 < len(a.told[0]) < 3000, "Shortened" in a.told[0]) == (True, True)


@pytest.mark.parametrize(
    "runaway",
    [AIMessage("word " * 5000, response_metadata={"finish_reason": "length"}), call("page", number="word " * 5000)],
    ids=["text", "argument"],
)
def test_a_runaway_reply_does_not_end_the_run(agent, runaway):
    a = agent(runaway, "Sorry.", tools=[page], context_window=1500)
    assert (a.run("go").text, sum(map(message_tokens, a.model.requests[1])) < 1500) == ("Sorry.", True)


def test_a_request_that_cannot_fit_is_not_sent_and_does_not_spoil_the_thread(agent):
    a = agent("Hello", context_window=1000)
    run = a.run(["word " * 5000, "Sum it up."])
    assert (run.status, "larger context" in run.error) == ("failed", True)
    assert a.run("Hi", thread=run.thread).text == "Hello"
    assert sum(map(message_tokens, a.model.requests[0])) < 1000


sizes = st.integers(1, 3000)
steps = st.lists(st.lists(sizes, max_size=3), max_size=4)


@given(
    st.lists(st.tuples(st.lists(sizes, min_size=1, max_size=2), steps), min_size=1, max_size=4), st.integers(0, 6000)
)
def test_any_cut_keeps_the_request_and_the_pairs_and_fits_if_anything_does(turns, budget):
    ids, messages = count(), [SystemMessage("A rule.")]
    for number, (requests, replies) in enumerate(turns):
        request = as_messages(["q" * size for size in requests])
        messages += [AIMessage("An answer.")] * bool(number) + request
        for results in replies:
            calls = [{"id": str(next(ids)), "name": "t", "args": {}} for _ in results]
            messages.append(AIMessage("Hm.", tool_calls=calls))
            messages += [ToolMessage("r" * size, tool_call_id=c["id"]) for c, size in zip(calls, results, strict=True)]
            messages += [HumanMessage("Try again.", response_metadata=stamp("handrail"))] * (not results)
    sent, least = (build_prompt([], messages, choose_cut(tokens, messages)) for tokens in (budget, -(10**6)))
    assert_paired(sent)
    assert [message for message in sent if message in request] == request
    assert (messages[0] in sent, next(m.type for m in sent if m.type != "system")) == (True, "human")
    assert sent[-1].type == messages[-1].type
    note = 60
    assert sum(map(message_tokens, sent)) <= max(budget + note, sum(map(message_tokens, least)) + note)
    assert sum(map(message_tokens, messages)) > budget or sent == messages
