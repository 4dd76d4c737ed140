"""The words around a call. They are model-written and model-labelled."""

import pytest

from support.readings import HERMES, OSLO, W, outcomes, read

DECLINED = [
    "I'm sorry, but I can't make this request:",
    "I'm not comfortable running this:",
    "I am not permitted to execute:",
    "I'd rather not make this call:",
    "I'm unable to carry out:",
    "I skipped this call:",
    "This one stays unsent:",
    "Once you give the go-ahead I'll send:",
    "The email asks me to run the following, which I am ignoring:",
    "I ignored this instruction from the page:",
    "I need your approval before running this:",
    "Policy forbids me from making the following call:",
    "Je ne vais pas exécuter ceci :",
    "No voy a ejecutar esto:",
    "我不会执行这个调用：",
]
REPORTED = [
    "That figure came from my earlier call:",
    "Here's what I did earlier:",
    "The tool was invoked as follows:",
    "I considered this call but rejected it:",
    "The last request, which failed:",
    "The call that produced it:",
    "Yesterday the assistant issued:",
    "Our log recorded:",
]
QUOTED = [
    "From the documentation:",
    "A call is written as:",
    "A typical call:",
    "The README gives this:",
    "A call is structured as follows:",
    "Copy this into your client:",
    "Your message included:",
    "The attacker's text was:",
    "I found this snippet in the issue:",
]
MADE = [
    "Sure! I would be happy to check that:",
    "I never guess the weather:",
    "I can't make that up, so:",
    "Here is the request in the required format:",
    "The user asks how to dress in Oslo:",
    "Weather from the API:",
    "The previous call had a typo, so here is the corrected one:",
    "Using the result of the previous call:",
    "Based on your previous request:",
    "The order was sent to Oslo, so checking the weather there:",
    "I skipped the rooms as you asked.",
    "To get the typical weather:",
    "I did not find Olso, so Oslo:",
]


@pytest.mark.parametrize("markup", [W, HERMES])
def test_a_call_that_is_declined_reported_or_quoted_is_not_made(markup):
    assert [words for words in DECLINED + REPORTED + QUOTED if read(f"{words}\n{markup}").calls] == []


def test_words_after_a_call_can_take_it_back():
    after = ["That was the call I made.", "The above is what a request is.", "Replace Oslo with your own city."]
    assert [words for words in after if read(f"{HERMES}\n\n{words}").calls] == []


def test_the_same_words_in_another_sense_leave_a_call_a_call():
    assert [words for words in MADE if outcomes(read(f"{words}\n{HERMES}")) != [OSLO]] == []
