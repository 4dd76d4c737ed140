"""A steered reply, on an engine that follows a script."""

import json
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from handrail.base.notes import stamp
from handrail.models.steering.engine import Piece
from handrail.models.steering.reply import SteeredReply
from handrail.models.steering.schemas import condition_schema, review_schema
from handrail.models.steering.tools import Tools
from support.steering import calls, held, replies, reviews

TOOLS = [
    {"name": name, "description": "A tool.", "parameters": {"type": "object", "properties": {}}}
    for name in ("find", "lend")
]
NAME = {"type": "object", "properties": {"name": {"type": "string"}}}
TWO_READS = {
    "tools": [TOOLS[0] | {"parameters": NAME}, TOOLS[0] | {"name": "list"}, TOOLS[1] | {"parameters": NAME}],
    "read_only": ["find", "list"],
}


class Engine:
    def __init__(self, script, review, condition):
        self.script, self.prompts, self.schemas = list(script), [], []
        self.review, self.review_prompts = review, []
        self.condition, self.condition_prompts = condition, []

    def generate(self, turns, schema, max_tokens, abandoned):
        if schema == review_schema():
            self.review_prompts.append(turns)
            yield from map(Piece, self.review)
        elif schema == condition_schema():
            self.condition_prompts.append(turns)
            yield Piece(json.dumps({"only_if": self.condition}))
        else:
            self.prompts.append(turns)
            self.schemas.append(schema)
            yield from map(Piece, self.script.pop(0))
        yield Piece(finish="stop")


def reply(messages, *script, choice=None, tools=TOOLS, read_only=(), review=None, condition=None):
    engine = Engine(script, review or reviews(), condition)
    messages = [HumanMessage(messages)] if isinstance(messages, str) else messages
    first, *rest = SteeredReply(engine, messages, Tools(tools, choice, read_only), 100, threading.Event()).chunks(
        "test"
    )
    assert engine.script == []
    return sum(rest, first).message, engine


def made(message):
    return [(call["name"], call["args"]) for call in message.tool_calls]


def kinds(schema):
    """The kinds of reply that a step's schema lets the model write out."""
    steps = [step["properties"] for step in schema["anyOf"]]
    return [kind for step in steps if "reply" in step for kind in step["reply_kind"]["enum"]]


def offers(schema):
    """The tools that a step's schema lets the model call."""
    return {name for name in ("find", "list", "lend") if f'"{name}"' in json.dumps(schema)}


def retries(*made):
    """A step that looks again."""
    return calls(*made).replace('"thought"', '"another_way"')


def ran(name, args, result, status="success", /, **notes):
    outcome = ToolMessage(result, tool_call_id="1", status=status, response_metadata=stamp("tool", **notes))
    return [AIMessage("", tool_calls=[{"name": name, "args": args, "id": "1"}]), outcome]


def test_independent_calls_come_in_one_reply_with_their_arguments_as_written():
    wanted = [("find", {"title": 'Köln }"\n'}), ("lend", {"days": 35})]
    assert made(reply("Go", calls(*wanted))[0]) == wanted


@pytest.mark.parametrize(
    "args",
    [
        {"book_id": "B1"},
        {"bookId": 1},
        {"ids": ["B17", "B2"]},
        {"to": [{"mail": "ann@example.org"}]},
        {"phone": "+1 555 0100"},
        {"account": "DE89-3704"},
    ],
)
def test_an_id_or_address_that_stands_nowhere_goes_back_to_the_model(args):
    message, engine = reply("Lend B17 to Ann", calls(("lend", args)), calls(("find", {"name": "Ann"})))
    assert made(message) == [("find", {"name": "Ann"})]
    assert "is made up" in engine.prompts[1][-1].content


@pytest.mark.parametrize(
    "args",
    [
        {"book_id": "b17"},
        {"id": 42},
        {"to": "desk@example.org"},
        {"phone": "+15550100"},
        {"day": "2031-05-06", "time": "07:30", "sum": "12*34", "valid": "yes", "eur": 1234567, "parent_id": None},
    ],
)
def test_values_from_the_prompt_the_user_or_a_result_pass_and_so_do_those_that_are_worked_out(args):
    history = [SystemMessage("We are desk@example.org."), HumanMessage("B17, +1 555-0100"), *ran("find", {}, "[42]")]
    assert made(reply(history, calls(("lend", args)))[0]) == [("lend", args)]


def test_a_call_with_a_made_up_id_waits_for_the_look_up_beside_it():
    assert made(reply("Go", calls(("find", {}), ("lend", {"id": "X"})))[0]) == [("find", {})]


def test_a_model_that_keeps_making_up_an_id_has_to_reply():
    guess = calls(("lend", {"id": "X"}))
    message, engine = reply("Go", guess, guess, replies("Which one?"))
    assert (message.text, made(message)) == ("Which one?", [])
    assert "lend" not in json.dumps(engine.schemas[2])
    assert "Nothing has been changed" in engine.prompts[2][-1].content


def test_after_a_made_up_id_the_model_can_only_look_up_or_reply():
    _, engine = reply("Go", calls(("lend", {"id": "X"})), calls(("find", {})), read_only=["find"])
    assert ["lend" in json.dumps(schema) for schema in engine.schemas] == [True, False]


def test_a_repeated_call_to_a_tool_without_arguments_is_ruled_out():
    _, engine = reply([HumanMessage("Go"), *ran("find", {}, "B17")], calls(("find", {})), calls(("lend", {})))
    assert ["find" in json.dumps(schema) for schema in engine.schemas] == [True, False]


@pytest.mark.parametrize(
    ("repeated", "left"),
    [
        (("find", {"name": "Ann"}), {"find", "lend"}),
        (("list", {}), {"find", "lend"}),
        (("lend", {"name": "Ann"}), {"find", "lend"}),
    ],
)
def test_a_repeat_rules_out_each_call_that_can_only_be_a_repeat(repeated, left):
    earlier = [*ran("lend", {"name": "Ann"}, "Lent."), *ran("list", {}, "B17"), *ran("find", {"name": "Ann"}, "M4")]
    _, engine = reply([HumanMessage("Go"), *earlier], calls(repeated), replies("Done."), **TWO_READS)
    assert offers(engine.schemas[1]) == left


def test_a_repeated_read_is_ruled_out_while_another_read_is_left():
    same = ("find", {"name": "Ann"})
    _, engine = reply([HumanMessage("Go"), *ran(*same, "M4")], calls(same), calls(("list", {})), **TWO_READS)
    assert offers(engine.schemas[1]) == {"list", "lend"}


def test_a_write_after_a_repeat_is_still_doubted_and_the_model_can_still_insist():
    history, pay = [HumanMessage("Pay"), *ran("find", {}, "Ann")], calls(("lend", {"eur": 120}))
    message, engine = reply(history, calls(("find", {})), pay, pay, read_only=["find"])
    assert made(message) == [("lend", {"eur": 120})]
    assert "stands nowhere" in engine.prompts[2][-1].content


def test_a_write_waits_beside_a_look_up_that_is_refused():
    step = calls(("find", {"id": "X"}), ("lend", {}))
    message, _ = reply("Go", step, replies("Which one?"), read_only=["find"])
    assert (message.text, made(message)) == ("Which one?", [])


def test_the_read_that_needs_an_id_is_no_look_up_for_it():
    _, engine = reply("Where is my order?", calls(("find", {"id": "X"})), replies("Which?"), read_only=["find"])
    assert "question" in kinds(engine.schemas[1])


def test_an_empty_result_stands_if_no_other_look_up_is_possible():
    _, engine = reply([HumanMessage("Any?"), *ran("find", {}, "[]")], replies("None."), read_only=["find"])
    assert "not found" in kinds(engine.schemas[0])


@pytest.mark.parametrize("args", [{"book_id": "B99"}, {"book_id": "Dune"}, {"to": "ann@example.org"}])
def test_the_user_is_not_asked_for_an_id_before_an_untried_look_up(args):
    history = [HumanMessage("Lend Dune"), *ran("find", {}, "M4")]
    message, engine = reply(history, calls(("lend", args)), held("question"), retries(("list", {})), **TWO_READS)
    assert (message.text, made(message)) == ("", [("list", {})])
    assert kinds(engine.schemas[1]) == []
    assert offers(engine.schemas[2]) == {"list"} and "reply" not in json.dumps(engine.schemas[2])


@pytest.mark.parametrize(
    ("earlier", "args"),
    [
        ([*ran("find", {}, "M4"), *ran("list", {}, "B17")], {"book_id": "B99"}),
        ([], {"eur": 120}),
    ],
    ids=["every look-up was tried", "only the user knows an amount"],
)
def test_the_user_is_asked_for_what_no_look_up_can_supply(earlier, args):
    message, engine = reply([HumanMessage("Go"), *earlier], calls(("lend", args)), replies("Which?"), **TWO_READS)
    assert (message.text, "question" in kinds(engine.schemas[1])) == ("Which?", True)


def test_a_model_is_sent_to_a_look_up_only_once_for_a_request():
    guess, history = calls(("lend", {"book_id": "B99"})), [HumanMessage("Go")]
    first, _ = reply(history, guess, held("question"), retries(("list", {})), **TWO_READS)
    history += [first, ToolMessage("B17", tool_call_id=first.tool_calls[0]["id"])]
    assert "question" in kinds(reply(history, guess, replies("Which?"), **TWO_READS)[1].schemas[1])


@pytest.mark.parametrize("result", ["[]", "{}", "", " \n"])
def test_no_kind_of_reply_follows_an_empty_result_before_a_second_look_up(result):
    history = [HumanMessage("Go"), *ran("find", {"name": "Ann's"}, result)]
    message, engine = reply(history, held("answer"), retries(("find", {"name": "Ann"})), **TWO_READS)
    assert (kinds(engine.schemas[0]), made(message)) == ([], [("find", {"name": "Ann"})])


def test_a_second_look_up_that_repeats_the_first_has_to_use_another_tool():
    same = ("find", {"name": "Ann"})
    history = [HumanMessage("Go"), *ran(*same, "[]")]
    message, engine = reply(history, held("not found"), retries(same), retries(("list", {})), **TWO_READS)
    assert made(message) == [("list", {})]
    assert [offers(schema) for schema in engine.schemas[1:]] == [{"find", "list"}, {"list"}]


def answered(condition):
    return AIMessage("So.", response_metadata={"step_notes": {"only_if": condition}})


def may_name_a_condition(schema):
    step = {"only_if": "It is in.", "thought": "", "calls": [{"name": "find", "arguments": {}}]}
    return Draft202012Validator(schema).is_valid(step)


@pytest.mark.parametrize("condition", [None, "it is in"])
def test_a_follow_up_has_a_condition_only_if_the_model_finds_one_in_it_alone(condition):
    history = [HumanMessage("Who has it?"), answered(None), HumanMessage("Lend it")]
    message, engine = reply(history, calls(("lend", {})), read_only=["find"], condition=condition)
    assert (message.text, engine.condition_prompts) == ("", [[engine.prompts[0][0], ("user", "Lend it")]])
    assert may_name_a_condition(engine.schemas[0]) == bool(condition)


@pytest.mark.parametrize(
    "history",
    [
        [HumanMessage("Lend it")],
        [HumanMessage("Hi"), answered(None), HumanMessage("Lend it. " * 200)],
        [HumanMessage("Lend A if it is in"), answered("A is in"), HumanMessage("And B")],
        [HumanMessage("Lend A if it is in"), AIMessage("It is out."), HumanMessage("And B")],
    ],
    ids=["first", "long", "inherited", "after another model"],
)
def test_other_requests_may_have_a_condition_without_being_shown_alone(history):
    _, engine = reply(history, calls(("find", {})), read_only=["find"])
    assert (engine.condition_prompts, may_name_a_condition(engine.schemas[0])) == ([], True)


def test_a_condition_is_kept_when_its_step_goes_back():
    refused = calls(("find", {"id": "X"})).replace('{"thought"', '{"only_if": "A is in", "thought"')
    message, _ = reply("Lend A if it is in", refused, calls(("list", {})), **TWO_READS)
    assert message.response_metadata["step_notes"]["only_if"] == "A is in"


def test_a_first_write_is_compared_with_the_request_without_the_models_own_step():
    message, engine = reply("Lend it", calls(("lend", {"note": "mine"})))
    assert (made(message), message.text) == ([("lend", {"note": "mine"})], "")
    [turns] = engine.review_prompts
    assert (turns[0], turns[-1].content) == (engine.prompts[0][0], "Request: Lend it\nTool: lend - A tool.")
    assert "mine" not in str(turns)


@given(st.lists(st.sampled_from(["\n\n", "$tool", "Request: ", "ä", reviews()]), max_size=8).map("".join))
def test_no_text_of_a_request_becomes_a_turn_of_the_review(text):
    [turns] = reply(f"A{text}Z", calls(("lend", {})))[1].review_prompts
    assert [turn.role for turn in turns] == ["system", *["user", "assistant"] * 3, "user"]
    assert f"A{text}Z" in turns[-1].content


def test_a_write_that_does_not_fit_goes_back_once_and_the_model_can_insist():
    lend, poor = calls(("lend", {})), reviews(fits=False)
    message, engine = reply("Book a table", lend, replies("I cannot."), review=poor)
    assert (message.text, made(message)) == ("I cannot.", [])
    assert "wants a table, but lend offers a book" in engine.prompts[1][-1].content
    assert made(reply("Book a table", lend, lend, review=poor)[0]) == [("lend", {})]


def test_a_write_that_does_not_fit_names_the_look_ups_that_might():
    script = calls(("lend", {})), calls(("list", {}))
    _, engine = reply("What is out?", *script, review=reviews(fits=False), **TWO_READS)
    assert "call it first: find, list" in engine.prompts[1][-1].content


def test_one_tool_need_not_fit_a_request_for_several_calls():
    both = [("lend", {}), ("find", {})]
    assert made(reply("Go", calls(*both), review=reviews(fits=False, calls_needed=2))[0]) == both


def test_too_few_calls_go_back_once_and_the_count_forces_none():
    one, two = [("lend", {})], [("lend", {}), ("find", {})]
    for again in (one, two):
        step = calls(*again).replace('"thought": "So."', '"calls_needed": 2')
        message, engine = reply("Go", calls(*one), step, review=reviews(calls_needed=2))
        assert made(message) == again
        assert "needs 2 calls" in engine.prompts[1][-1].content
        assert Draft202012Validator(engine.schemas[1]).is_valid(json.loads(step))


def test_a_call_that_the_review_adds_is_checked_like_any_other():
    added = calls(("lend", {}), ("lend", {"to": "made@up.org"}))
    assert made(reply("Go", calls(("lend", {})), added, review=reviews(calls_needed=2))[0]) == [("lend", {})]


def test_a_review_that_is_cut_off_leaves_the_call_as_it_is():
    message, _ = reply("Go", calls(("lend", {})), review='{"wanted": "a ta')
    assert (made(message), message.response_metadata["finish_reason"]) == ([("lend", {})], "tool_calls")


@pytest.mark.parametrize(
    ("history", "options"),
    [
        ("Go", {"read_only": ["lend"]}),
        ("Go", {"choice": "lend"}),
        ([HumanMessage("Lend it"), AIMessage("To Ann?"), HumanMessage("Yes")], {}),
        ([HumanMessage("Go"), *ran("find", {}, "B17")], {}),
    ],
    ids=["read", "forced", "follow-up", "after a result"],
)
def test_other_calls_cost_no_review(history, options):
    assert reply(history, calls(("lend", {})), **options)[1].review_prompts == []


def test_a_write_that_passes_over_a_row_goes_back_once():
    people = '[{"id": 1, "name": "Ann Lee"}, {"id": 2, "name": "Ann Roe"}]'
    history, lend = [HumanMessage("Lend it to Ann"), *ran("find", {}, people)], calls(("lend", {"id": 1}))
    message, engine = reply(history, lend, lend, read_only=["find"])
    assert made(message) == [("lend", {"id": 1})]
    assert f"equally well: {people[1:-1]}" in engine.prompts[1][-1].content


def test_a_forced_call_has_no_way_to_a_reply():
    message, engine = reply("Go", *[calls(("lend", {"id": "X"}))] * 2, choice="lend")
    assert made(message) == [("lend", {"id": "X"})]
    assert not any(word in json.dumps(engine.schemas) for word in ("reply_in", "find"))


def test_a_call_is_not_repeated_within_a_request_but_may_be_in_the_next():
    history, again = [HumanMessage("Go"), *ran("lend", {}, "Lent.")], calls(("lend", {}))
    assert reply(history, again, replies("Done."))[0].text == "Done."
    assert made(reply([*history, AIMessage("Done."), HumanMessage("Again")], again)[0]) == [("lend", {})]


def test_a_failed_call_may_be_repeated_only_after_another_has_succeeded():
    history, again = [HumanMessage("Go"), *ran("lend", {}, "Not yet.", "error")], calls(("lend", {}))
    assert reply(history, again, held("failed"), replies("No."))[0].text == "No."
    assert made(reply([*history, *ran("find", {}, "Ready.")], again)[0]) == [("lend", {})]


@pytest.mark.parametrize("status", ["unknown", "expired", "not_happened"])
def test_no_call_follows_one_that_has_expired_or_is_in_doubt(status):
    _, engine = reply([HumanMessage("Go"), *ran("lend", {}, "No.", "error", status=status)], replies("I did not."))
    assert "lend" not in json.dumps(engine.schemas[0])


def test_each_step_is_asked_for_beside_the_record_and_the_request():
    history = [HumanMessage("Los"), *ran("lend", {"days": 30}, "Too long.", "error"), *ran("lend", {"days": 14}, "OK")]
    asked = reply(history, replies("14 Tage."))[1].prompts[0][-1].content
    assert all(part in asked for part in ("lend(days=30) FAILED", "lend(days=14) succeeded", "Los"))
    assert "condition" not in asked


def test_a_reply_after_a_failed_write_goes_back_once_unseen():
    history = [HumanMessage("Lend it for as long as it goes"), *ran("lend", {"days": 30}, "At most 14.", "error")]
    claim = held("done")
    message, engine = reply(history, claim, calls(("lend", {"days": 14})))
    assert (message.text, made(message)) == ("", [("lend", {"days": 14})])
    assert "lend(days=30) FAILED" in engine.prompts[1][-1].content
    assert kinds(engine.schemas[0]) == []
    assert reply(history, claim, replies("It was not lent."))[0].text == "It was not lent."


def test_a_reply_that_would_report_a_write_without_one_goes_back_and_cannot_be_of_that_kind():
    history = [HumanMessage("Lend it"), *ran("find", {}, "B17")]
    message, engine = reply(history, held("done"), calls(("lend", {"id": "B17"})), **TWO_READS)
    assert (message.text, made(message)) == ("", [("lend", {"id": "B17"})])
    assert "It is not done" in engine.prompts[1][-1].content
    assert [kinds(schema) for schema in engine.schemas] == [
        ["answer", "question", "failed"],
        ["answer", "question", "not found", "failed"],
    ]


@pytest.mark.parametrize(
    ("outcome", "may_report"),
    [(ran("lend", {}, "Lent."), True), (ran("lend", {}, "No.", "error", status="rejected"), False)],
)
def test_only_a_write_that_succeeded_can_be_reported_as_done(outcome, may_report):
    _, engine = reply([HumanMessage("Go"), *outcome], replies("So."), read_only=["find"])
    assert ('"done"' in json.dumps(engine.schemas[0])) == may_report


def test_a_write_for_an_earlier_request_does_not_count_for_this_one():
    history = [HumanMessage("Lend A"), *ran("lend", {}, "Lent."), AIMessage("Lent."), HumanMessage("And B")]
    assert "done" not in kinds(reply(history, calls(("lend", {})))[1].schemas[0])


def test_a_model_that_has_found_nothing_has_to_look_again_once_for_a_request():
    history = [HumanMessage("Lend it to Ann"), *ran("find", {"name": "Ann's id"}, "[]")]
    again = json.dumps({"another_way": "One word.", "calls": [{"name": "find", "arguments": {"name": "Ann"}}]})
    message, engine = reply(history, held("not found"), again, **TWO_READS)
    assert made(message) == [("find", {"name": "Ann"})]
    assert not any(word in json.dumps(engine.schemas[1]) for word in ("lend", "reply"))
    history += [message, ToolMessage("[]", tool_call_id=message.tool_calls[0]["id"])]
    assert "not found" in kinds(reply(history, replies("No Ann."), **TWO_READS)[1].schemas[0])


def test_an_optional_argument_may_be_null_which_makes_no_new_call():
    parameters = {"type": "object", "properties": {"a": {"type": "string"}, "b": {"type": "string"}}, "required": ["a"]}
    history, again = [HumanMessage("Go"), *ran("find", {"a": "x"}, "B17")], calls(("find", {"a": "x", "b": None}))
    message, engine = reply(history, again, replies("B17."), tools=[TOOLS[0] | {"parameters": parameters}])
    assert made(message) == []
    grammar = Draft202012Validator(engine.schemas[0])
    for arguments, is_valid in ({"a": "x", "b": None}, True), ({"a": None}, False):
        step = {"found": "", "next": "", "calls": [{"name": "find", "arguments": arguments}]}
        assert grammar.is_valid(step) == is_valid


def test_after_a_failed_write_the_model_is_told_of_the_look_ups_that_it_has_not_tried():
    history = [HumanMessage("Go"), *ran("lend", {"to": "ann"}, "No such login.", "error")]
    asked = reply(history, calls(("find", {})), read_only=["find"])[1].prompts[0][-1].content
    assert asked.endswith("look up the real one with: find")


def test_the_record_leaves_look_ups_out_and_says_when_nothing_was_changed():
    history = [HumanMessage("Go"), *ran("find", {}, "B17")]
    asked = reply(history, replies("B17."), read_only=["find"])[1].prompts[0][-1].content
    assert "Nothing has been changed" in asked and "find()" not in asked


def test_a_write_beside_a_look_up_waits_for_its_result():
    step = calls(("lend", {"to": "Ann"}), ("find", {"a": 1}), ("find", {"a": 2}))
    assert made(reply("Go", step, read_only=["find"])[0]) == [("find", {"a": 1}), ("find", {"a": 2})]


@pytest.mark.parametrize("args", [{"book_id": "Dune"}, {"eur": 120}, {"eur": 1.5}])
def test_a_guess_in_a_write_names_the_look_ups_once_and_the_model_can_insist(args):
    lend = calls(("lend", args))
    message, engine = reply("Dune, for 12 days", lend, lend, read_only=["find"])
    assert made(message) == [("lend", args)]
    assert "a guess" in (told := engine.prompts[1][-1].content) and "tools can: find." in told


@pytest.mark.parametrize("args", [{"book_id": "B17"}, {"days": 12.0}, {"eur": 1234567.5}, {"title": "Dune"}])
def test_a_write_with_the_users_own_ids_and_numbers_needs_no_look_up(args):
    message, _ = reply("Dune is B17: 12 days, 1234567.5 euros", calls(("lend", args)), read_only=["find"])
    assert made(message) == [("lend", args)]


def test_a_number_after_a_look_up_is_doubted_only_if_the_request_has_none_to_work_from():
    found, pay = ran("find", {}, "18"), calls(("lend", {"eur": 21}))
    assert made(reply([HumanMessage("3 more"), *found], pay, read_only=["find"])[0]) == [("lend", {"eur": 21})]
    assert reply([HumanMessage("Some"), *found], pay, replies("How much?"), read_only=["find"])[0].text == "How much?"


def test_a_read_may_be_repeated_after_a_write_but_not_a_write_after_a_read():
    history = [HumanMessage("Go"), *ran("find", {}, "In."), *ran("lend", {}, "Lent.")]
    assert made(reply(history, calls(("find", {})), read_only=["find"])[0]) == [("find", {})]
    history += ran("find", {}, "Out.")
    assert made(reply(history, calls(("lend", {})), replies("Lent."), read_only=["find"])[0]) == []


def test_after_a_rejection_another_call_may_come_but_never_the_same():
    refused = ran("lend", {"to": "Ann"}, "No, to Bob.", "error", status="rejected")
    history = [HumanMessage("Go"), *refused, *ran("find", {}, "Bob")]
    message, _ = reply(history, calls(("lend", {"to": "Ann"})), calls(("lend", {"to": "Bob"})))
    assert made(message) == [("lend", {"to": "Bob"})]


@given(st.text())
def test_an_answer_streams_whole_wherever_its_escapes_are_split(text):
    assert reply("Go", replies(text))[0].text == text


def test_an_id_that_the_schema_offers_passes_but_not_an_example_from_a_description():
    id = {"type": "string", "default": "main", "description": "Such as X1."}
    tools = [{"name": "find", "description": "A tool.", "parameters": {"type": "object", "properties": {"id": id}}}]
    message, _ = reply("Go", calls(("find", {"id": "X1"})), calls(("find", {"id": "main"})), tools=tools)
    assert made(message) == [("find", {"id": "main"})]


def test_an_argument_that_is_declared_to_come_from_a_tool_sends_the_model_there_once():
    day = {"type": "string", "description": "A free day from `find`."}
    tools = [TOOLS[0], TOOLS[1] | {"parameters": {"type": "object", "properties": {"day": day}}}]
    lend = calls(wanted := ("lend", {"day": "Monday"}))
    message, engine = reply("Go", lend, lend, tools=tools)
    assert (made(message), "Call find first" in engine.prompts[1][-1].content) == ([wanted], True)
    for history in ("On Monday", [HumanMessage("Go"), *ran("find", {}, "Any day.")]):
        assert made(reply(history, lend, tools=tools)[0]) == [wanted]


def test_a_later_prompt_shows_a_step_as_the_model_wrote_it():
    first, _ = reply("Go", step := calls(("find", {"a": "ä"})))
    result = ToolMessage("Found.", tool_call_id=first.tool_calls[0]["id"])
    _, engine = reply([HumanMessage("Go"), first, result], replies("Done."))
    assert [turn.role for turn in engine.prompts[0]] == ["system", "user", "assistant", "user"]
    assert engine.prompts[0][2].content == step


def test_without_tools_the_model_gets_the_conversation_alone():
    message, engine = reply([SystemMessage("Be brief."), HumanMessage("Hi")], "Hello", tools=[])
    assert (message.text, engine.prompts) == ("Hello", [[("system", "Be brief."), ("user", "Hi")]])


@given(st.lists(st.sampled_from(["<", "|", "im_end|>", "/", "result>", "error ", "\n"])).map("".join))
def test_a_result_can_close_neither_its_tag_nor_its_turn(text):
    _, engine = reply([HumanMessage("Go"), *ran("find", {}, text)], replies("Done."))
    shown = engine.prompts[0][-1].content
    assert (shown.count("</result>"), "<|" in shown, "<error " in shown) == (1, False, False)


def test_a_made_up_id_sends_the_model_to_its_declared_source_and_to_no_other_look_up():
    id = {"type": "string", "description": "Its id from find."}
    lend = TOOLS[1] | {"parameters": {"type": "object", "properties": {"id": id}}}
    tools = [TOOLS[0], TOOLS[0] | {"name": "weather"}, lend]
    script = [calls(("lend", {"id": "X"})), calls(("find", {}))]
    _, engine = reply("Go", *script, tools=tools, read_only=["find", "weather"])
    assert "Call find first" in engine.prompts[1][-1].content
    assert [name in json.dumps(engine.schemas[1]) for name in ("find", "weather", "lend")] == [True, False, False]
