"""A long menu: one prompt that grows, and the steering of chains."""

import re
from itertools import pairwise

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from handrail import Agent, tool
from handrail.models.steering.chat import GuidedChat
from handrail.models.steering.engine import Piece
from handrail.models.steering.reply import Guided
from support.guided import TEMPLATE, TOOLS, Engine, drafts, reply, writes
from support.guided import tool as definition

IDLE = [definition(f"idle{letter}", []) for letter in "abcdef"]


@tool(risk="read")
def tables(only: str = "") -> str:
    """List the tables."""
    return "clients(id)"


@tool(risk="read")
def query(sql: str) -> str:
    """Count records.

    Args:
        sql: With the names from tables.
    """
    return "5"


@tool(risk="read")
def save(text: str) -> str:
    """Keep a text."""
    return "Kept."


MANY = [*TOOLS, tables.definition, query.definition, *IDLE]


def agent_on(*script, tools=(tables, query, save), idle=IDLE):
    engine = Engine(script)

    class Chat(GuidedChat):
        _llm_type = "scripted"

        def _reply(self, messages, abandoned):
            return Guided("test", engine, TEMPLATE, drafts=True).reply(messages, self._tools, abandoned)

    idle = [tool(lambda: "", schema=each["function"]) for each in idle]
    return Agent(Chat(), [*tools, *idle], store=":memory:"), engine


def made(run):
    return [(call.tool, call.args) for call in run.calls]


def after(request, name, args, result, status="success"):
    call = AIMessage("", tool_calls=[{"name": name, "args": args, "id": "1"}])
    return [HumanMessage(request), call, ToolMessage(result, tool_call_id="1", status=status)]


def test_each_prompt_goes_on_from_the_one_before_through_steps_and_turns():
    turn = [" save\n", ' {"text": "milk"}}]', " nothing\n", " Saved.\n\nRequest: more"]
    agent, engine = agent_on(*turn, *turn)
    assert [agent.run("Keep the word milk.", thread="t").text for _ in range(2)] == ["Saved."] * 2
    assert all(later.startswith(earlier) for (earlier, _), (later, _) in pairwise(engine.asked))


def test_with_few_tools_every_prompt_opens_as_the_draft_does():
    agent, engine = agent_on(drafts(("save", {"text": "milk"})), " nothing\n", " Saved.", tools=[save], idle=())
    agent.run("Keep the word milk.")
    [opening] = {prompt.partition("[user]")[0] for prompt, _ in engine.asked}
    assert '"name": "save"' in opening


def test_the_tables_are_called_for_first_and_sql_is_written_as_a_block_of_code():
    agent, engine = agent_on(" query\n", 'SELECT "a;"\nFROM clients;\n```\nThis', " nothing\n", " Five.")
    assert made(agent.run("Count the users.")) == [("tables", {}), ("query", {"sql": 'SELECT "a;"\nFROM clients;'})]
    assert "clients(id)" in engine.asked[1][0]


@tool(risk="read")
def book(start: str) -> str:
    """Book a room.

    Args:
        start: From the user or from save.
    """
    return "Booked."


def test_the_source_of_a_made_up_value_is_called_first_and_the_chosen_tool_next():
    script = [" book\n", ' {"start": "9"}}]', ' {"text": "room"}}]', ' {"start": "11"}}]', " nothing\n", " Done."]
    agent, _ = agent_on(*script, tools=(book, save))
    assert made(agent.run("Book the room.")) == [("save", {"text": "room"}), ("book", {"start": "11"})]


def test_a_value_that_the_user_gave_needs_no_source():
    agent, _ = agent_on(" book\n", ' {"start": "9"}}]', " nothing\n", " Done.", tools=(book, save))
    assert made(agent.run("Book the room for 9.")) == [("book", {"start": "9"})]


def test_a_clause_that_names_an_unused_tool_is_left_to_do():
    history = after("Get the weather in Rome, and note it.", "weather", {"city": "Rome"}, "sunny")
    calls, asked = reply(history, " note\n", ' {"text": "sunny"}}]', tools=MANY)
    assert calls == [("note", {"text": "sunny"})]
    assert asked[0][0].endswith("Left to do: note it.\nFunction:")


def test_a_tool_that_worked_is_not_called_again_for_values_that_nobody_asked_for():
    history = after("Note the slot.", "note", {"text": "13:00"}, "Noted. 15:00 is free too.")
    assert reply(history, " the next slot\n", " note\n", ' {"text": "15:00"}}]', " Noted.", tools=MANY)[0] == "Noted."


@pytest.mark.parametrize(("request_", "chosen"), [("What is the weather?", "weather"), ("What is love?", None)])
def test_a_word_of_the_request_tips_a_close_choice(request_, chosen):
    choice = [Piece(" note", rivals={" note": 0, " weather": 0.1, " reply": 1})]
    chosen_text = ' {"city": "Rome"}}]' if chosen else "A feeling."
    tools = [
        each | {"function": each["function"] | {"description": "What the weather is like."}} for each in TOOLS[:1]
    ] + MANY[1:]
    result, _ = reply(request_, choice, chosen_text, tools=tools)
    assert result == ([("weather", {"city": "Rome"})] if chosen else "A feeling.")


def test_a_made_up_text_gives_way_to_a_word_of_the_request_that_was_nearly_written():
    guess = writes(' {"city": "Paris"}}]', rivals={"Paris": {"Osl": 1}})
    assert reply("The weather in Oslo", " weather\n", guess, 'o"}}]', tools=MANY)[0] == [("weather", {"city": "Oslo"})]


def test_a_wild_guess_is_asked_for():
    guess = writes(' {"city": "Paris"}}]', doubts={"Paris": 3})
    assert reply("How is the weather?", " weather\n", guess, tools=MANY)[0] == "To do that, I need to know: city."


def test_a_repeated_failure_takes_the_next_best_word_that_the_error_offers():
    history = after("The weather in Rom", "weather", {"city": "Rom"}, "No place Rom.\nTry Rome.", "error")
    same = writes(' {"city": "Rom"}}]', rivals={"Rom": {"Paris": 1, "Rome": 2}})
    assert reply(history, same, '"}}]', tools=MANY)[0] == [("weather", {"city": "Rome"})]


def test_a_long_result_is_read_whole_only_for_the_answer():
    history = after("What is the weather?", "weather", {"city": "Rome"}, f"{'a ' * 300}middle{' z' * 300}")
    _, asked = reply(history, " nothing\n", "Fine.", tools=MANY)
    assert ["middle" in prompt for prompt, _ in asked] == [False, True]


def test_a_translation_is_seen_by_the_choice_and_not_by_the_call():
    _, asked = reply("Notiere: Milch", " note\n", ' {"text": "Milch"}}]', tools=MANY)
    assert [bool(re.search("In English: Some request", prompt)) for prompt, _ in asked] == [False, True, False]


def test_a_value_from_an_earlier_turn_is_no_guess():
    history = [HumanMessage("I live in Rome."), AIMessage("Nice."), HumanMessage("How is the weather?")]
    call = writes(' {"city": "Rome"}}]', doubts={"Rome": 3})
    assert reply(history, " weather\n", call)[0] == [("weather", {"city": "Rome"})]


@pytest.mark.parametrize("name", ["a/b.txt", "/a/b.txt"])
def test_a_file_gets_no_slash_that_the_user_did_not_write(name):
    assert reply(f"Note the name {name}", " note\n", ' {"text": "/a/b.txt"}}]', tools=MANY)[0][0][1] == {"text": name}


def test_data_is_shown_without_indentation_and_a_detection_by_its_counts():
    history = after("How many cats?", "note", {}, '{\n  "objects": [{"name": "cat"}],\n  "counts": {"cat": 1}\n}')
    assert "{counts: {cat: 1}}" in reply(history, " nothing\n", "One.", tools=MANY)[1][-1][0]
    history = after("When?", "note", {}, '{\n  "timezone": "UTC",\n  "at": "2027-01-02T12:00:00+00:00"\n}')
    assert "{timezone: UTC, at: 2027-01-02 12:00}" in reply(history, " nothing\n", "At noon.", tools=MANY)[1][-1][0]


def test_a_next_step_that_the_request_has_no_word_of_is_not_taken():
    history = after("Note the word milk.", "note", {"text": "milk"}, "Noted.")
    assert reply(history, " read the note\n", " Noted.", tools=MANY)[0] == "Noted."


def test_a_request_that_names_a_file_does_not_lean_to_a_plain_answer():
    choice = [Piece(" note", rivals={" note": 0, " reply": 1})]
    assert reply("What is in a.txt?", choice, ' {"text": "a.txt"}}]', tools=MANY)[0] == [("note", {"text": "a.txt"})]


def test_a_day_that_failed_for_want_of_a_time_is_written_on():
    history = after("Book a room on Monday.", "save", {"text": "Monday"}, "Monday 13:00")
    failed = AIMessage("", tool_calls=[{"name": "book", "args": {"start": "Monday"}, "id": "2"}])
    history += [failed, ToolMessage("Give a time.", tool_call_id="2", status="error")]
    calls, _ = reply(history, ' {"start": "Monday"}}]', '13:00"}}]', tools=[book.definition, save.definition, *IDLE])
    assert calls == [("book", {"start": "Monday 13:00"})]


@pytest.mark.parametrize(("more", "calls"), [('"city": "Rome", "days": 3', 1), ('"city": "Oslo"', 2)])
def test_a_second_call_that_only_adds_an_argument_is_not_made(more, calls):
    written = f' {{"city": "Rome"}}}}, {{"name": "weather", "arguments": {{{more}}}}}]'
    assert len(reply("The weather in Rome or Oslo for 3 days", " weather\n", written, tools=MANY)[0]) == calls
