"""Replies of a model that drafts its calls, on an engine that also scripts how sure it was."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import HumanMessage, SystemMessage

from handrail.models.steering import markup
from handrail.models.steering.draft import Draft
from handrail.models.steering.engine import Held, Piece
from handrail.models.steering.evidence import Evidence
from handrail.prompts import render
from support.guided import TOOLS, drafts, reply, writes

ROME, OSLO = ("weather", {"city": "Rome"}), ("weather", {"city": "Oslo"})


def test_a_sure_draft_costs_one_request_and_may_call_several_tools():
    note = ("note", {"text": "buy milk"})
    made, asked = reply("Weather in Rome and Oslo? And note: buy milk", drafts(ROME, OSLO, ROME, note))
    assert (made, len(asked)) == ([ROME, OSLO, note], 1)


def test_a_refusal_gives_way_to_a_plain_answer():
    refusal = [Piece("The", rivals={"The": 0, "<": 4}), *writes(" query cannot be answered")]
    assert reply("Who painted it?", refusal, "Leonardo.")[0] == "Leonardo."


def test_a_halfhearted_draft_needs_a_second_opinion():
    assert reply("Is Rome in Italy?", drafts(ROME, lead=1), " reply\n", "Yes.")[0] == "Yes."
    assert reply("Wetter in Rome?", drafts(ROME, lead=1), " weather\n")[0] == [ROME]


def test_a_tool_that_does_not_exist_shows_that_none_fits():
    assert reply("Translate cat", drafts(("translate", {"text": "cat"}), lead=3), "Katze.")[0] == "Katze."


def test_a_required_value_that_was_made_up_is_asked_for():
    made, _ = reply("How is the weather?", drafts(ROME, lead=4.5, doubts={"Rome": 2}), " weather\n")
    assert made == "To do that, I need to know: city."


@pytest.mark.parametrize(
    ("messages", "doubt"),
    [
        ("Weather in the capital of Italy?", 0.1),
        ("Weather in rome?", 2),
        ([SystemMessage("The user lives in Rome."), HumanMessage("How is the weather?")], 2),
    ],
)
def test_a_value_that_is_derived_or_was_said_before_stands(messages, doubt):
    assert reply(messages, drafts(ROME, lead=4.5, doubts={"Rome": doubt}))[0] == [ROME]


@pytest.mark.parametrize(
    ("request_", "doubt", "kept"), [("Rome", 1, False), ("Rome, 7 days", 1, True), ("Rome, a week", 0.1, True)]
)
def test_an_optional_value_is_dropped_only_if_it_is_a_guess(request_, doubt, kept):
    week = ("weather", {"city": "Rome", "days": 7})
    assert reply(request_, drafts(week, doubts={"7": doubt}))[0] == [week if kept else ROME]


@pytest.mark.parametrize(("days", "kept"), [(5, True), (3, False)])
def test_an_optional_value_that_was_nearly_written_is_added_if_the_user_stated_it(days, kept):
    made, _ = reply("Rome for 5 days", drafts(ROME, rivals={"}}": {",": 1}}), f' "days": {days}}}}}]')
    assert made == [("weather", {"city": "Rome", "days": 5}) if kept else ROME]


@pytest.mark.parametrize(("city", "calls"), [("Oslo", [ROME, OSLO]), ("Paris", [ROME]), ("Rome", [ROME])])
def test_a_call_that_was_nearly_written_is_added_if_it_takes_up_more_of_the_request(city, calls):
    more = f" {markup.call('weather', {'city': city})}]"
    assert reply("Rome and Oslo", drafts(ROME, rivals={"}}": {"}": 1}}), more)[0] == calls


@pytest.mark.parametrize(("text", "doubts"), [("It is sunny in Rome", {"sunny": 2}), ("21", {})])
def test_a_call_that_needs_the_result_of_another_waits(text, doubts):
    assert reply("Note the weather in Rome", drafts(ROME, ("note", {"text": text}), doubts=doubts))[0] == [ROME]


@pytest.mark.parametrize("wrong", [{"town": "Rome"}, {"city": "Rome", "days": "many"}, {}])
def test_only_a_faulty_call_is_written_again_under_a_grammar(wrong):
    made, asked = reply("Rome and Oslo", drafts(("weather", wrong), OSLO), ' {"city": "Rome"}}]')
    assert made == [ROME, OSLO]
    assert isinstance(asked[1][1], Held)


def test_a_demanded_call_is_made_and_an_answer_is_not_on_offer():
    choice = [Piece(" reply", rivals={" reply": 0, " weather": 3})]
    assert reply("Hello", choice, ' {"city": "Rome"}}]<', must_call=True)[0] == [ROME]
    assert reply("Hello", ' {"city": "Rome"}}]<', tools=TOOLS[:1], must_call=True)[0] == [ROME]


def test_without_odds_the_menu_decides():
    assert reply("Rome?", "<tool_call>[]</tool_call>", " weather\n", ' {"city": "Rome"}}]<')[0] == [ROME]


def test_the_users_prompt_reaches_the_draft_and_the_default_one_does_not():
    [(prompt, _)] = reply([SystemMessage(f"{render('system')}\n\nUse Celsius."), HumanMessage("Rome")], drafts(ROME))[1]
    assert ("Use Celsius." in prompt, render("system") in prompt) == (True, False)


@pytest.mark.parametrize("value", [0.05, 1500, 1500.0, "new_york", ["NEW YORK", 5], {"a": "Köln"}, 5e-05])
def test_a_value_is_quoted_whatever_its_case_or_scale(value):
    evidence = Evidence("5% of 1,500 in New  York or Köln")
    assert evidence.quotes(value)
    assert not evidence.quotes([value, 7])


VALUES = st.recursive(st.none() | st.booleans() | st.integers() | st.text(max_size=5), st.lists, max_leaves=3)


@given(st.lists(st.dictionaries(st.text(max_size=3), VALUES, max_size=3), min_size=1, max_size=3), st.data())
def test_no_beginning_of_a_draft_has_a_whole_call_that_the_draft_lacks(arguments, data):
    text = markup.OPEN + ", ".join(markup.call("f", each) for each in arguments) + "]"
    assert [call.values for call in Draft([Piece(text)]).calls] == arguments
    part = Draft([Piece(text[: data.draw(st.integers(0, len(text)))])])
    whole = [call.values for call in part.calls if call.end is not None]
    assert (whole, part.is_over) == (arguments[: len(whole)], False)
