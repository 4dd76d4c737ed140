"""Which tools a request offers, in an agent that has too many for one."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from handrail import Agent, tool
from handrail.evaluation import evaluate
from handrail.graph.request.tool_selection.catalogue import LARGE_MODEL, SMALL_MODEL, Catalogue
from handrail.testing import ScriptedModel, call
from handrail.tools import BUILTIN, builtin, skills

THINGS = ("invoice", "flight", "recipe", "song", "contract", "parcel", "horse", "lamp", "poem", "bridge", "vaccine")
VERBS = ("find", "create", "delete", "print", "share", "translate", "compare")


def declared(name, description, **options):
    return tool(lambda id="": f"{name} ran", name=name, description=description, **{"risk": "read"} | options)


TOOLS = [declared(f"{verb}_{thing}", f"{verb.title()} one {thing}.") for thing in THINGS for verb in VERBS]
NAMES = [each.name for each in TOOLS]
CURRENCY = declared("exchange", "Convert money from one currency to another.")


def offered(run):
    return [step.tools for step in run.steps]


def on_the_wire(server):
    return [[each["function"]["name"] for each in request["tools"]] for request in server.requests]


def test_a_request_holds_a_dozen_tools_and_the_search_and_the_run_shows_them(server):
    server.turns = ["Done.", "Done."]
    agent = Agent("openai:test", TOOLS)
    runs = [agent.run("Translate my contract"), agent.run("Print the poem")]
    assert on_the_wire(server) == [offered(run)[0] for run in runs]
    assert [names[:2] for names in on_the_wire(server)] == [
        ["search_tools", "translate_contract"],
        ["search_tools", "print_poem"],
    ]
    assert all(len(names) <= 14 for names in on_the_wire(server))


@pytest.mark.parametrize(
    ("count", "options"), [(5, {}), (LARGE_MODEL, {}), (8, {"max_tools": 8}), (77, {"max_tools": None})]
)
def test_a_set_within_the_limit_is_sent_whole(count, options):
    run = Agent(ScriptedModel(["Hello."]), TOOLS[:count], **options).run("Hi")
    assert offered(run) == [NAMES[:count]]


@pytest.mark.parametrize(("size", "whole"), [(4e9, False), (70e9, True)])
def test_the_default_suits_the_size_of_an_ollama_model(server, size, whole):
    server.models["test"] = server.models["test"] | {"model_info": {"general.parameter_count": int(size)}}
    server.turns = ["Done."]
    Agent("ollama:test", TOOLS[: SMALL_MODEL + 1]).run("Find my flight")
    assert ("search_tools" not in on_the_wire(server)[0]) == whole


def test_tools_that_would_fill_the_context_are_not_sent_whole():
    run = Agent(ScriptedModel(["Done."]), TOOLS[:60], context_window=1000).run("Find my flight")
    assert run.status == "done"
    assert "find_flight" in offered(run)[0]
    assert len(offered(run)[0]) < 13


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("How many dollars do I get for 100 euros?", "exchange"),
        ("Übersetze bitte meinen Mietvertrag", "translate_contract"),
        ("Rechnung drucken", "print_invoice"),
        ("Wie geht die Tonleiter?", "scale"),
        ("remove the invioce", "delete_invoice"),
        ("Was ist 17 mal 23?", "evalExpr"),
        ("When is my dentist appointment?", "termine"),
        ("Use share_bridge on my songs", "share_bridge"),
        ("Lorem ipsum dolor. " * 5000 + "Compare the horses", "compare_horse"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_tool_is_found_by_other_words_than_its_own(text, name):
    others = [CURRENCY, declared("evalExpr", "Do arithmetic."), declared("termine", "Zeigt die Termine für einen Tag.")]
    others.append(declared("scale", "List the notes of a musical scale."))
    assert name in Catalogue({each.name: each for each in [*TOOLS, *others]}).matches(text)[:3]


def test_each_part_of_a_request_brings_its_tool():
    run = Agent(ScriptedModel(["Done."]), TOOLS, max_tools=5).run("Create, print, share my invoice and find a flight")
    assert "find_flight" in offered(run)[0]


@pytest.mark.parametrize("text", ["Was ist 17 mal 23?", "how many customers are in Berlin?", "Find my flight"])
def test_the_built_in_and_the_pinned_tools_are_never_lost(text, tmp_path):
    always = [*builtin(workspace=tmp_path, database_url="sqlite://"), declared("ask_crm", "Ask.", pinned=True)]
    run = Agent(ScriptedModel(["Done."]), [*TOOLS, *always], max_tools=SMALL_MODEL).run(text)
    assert offered(run)[0][: len(always)] == [each.name for each in always]
    assert "flight" not in text or "find_flight" in offered(run)[0]
    assert len(BUILTIN) < SMALL_MODEL


def test_a_search_appends_what_it_finds(agent):
    driver = agent(call("search_tools", query="Pferde vergleichen"), call("compare_horse"), "Done.", tools=TOOLS)
    first, second, third = offered(driver.run("Print my invoice"))
    assert "compare_horse" not in first
    assert second[: len(first) + 1] == [*first, "compare_horse"]
    assert third == second
    assert "compare_horse" in driver.told[0]
    assert driver.told[1] == "compare_horse ran"


@pytest.mark.parametrize(("query", "said"), [(" ", "The query is empty"), ("123", "No tool fits")])
def test_a_search_that_finds_nothing_says_what_to_try(query, said):
    run = Agent(ScriptedModel([call("search_tools", query=query), "No."]), TOOLS).run("Print my invoice")
    assert said in run.messages[-2].text


def test_a_tool_that_was_not_offered_runs_and_one_that_writes_still_asks():
    tools = [*TOOLS, declared("zap", "Zap.", risk="write")]
    run = Agent(ScriptedModel([call("find_horse"), call("zap")]), tools, max_tools=4).run("Print my invoice")
    assert {"find_horse", "zap"}.isdisjoint(offered(run)[0])
    assert [(each.tool, each.status) for each in run.calls] == [("find_horse", "done"), ("zap", "waiting")]


@pytest.mark.parametrize("most", [1, 2, 5])
def test_tool_choice_can_name_any_tool(server, most):
    server.turns = [call("find_horse"), "Done."]
    run = Agent("openai:test", TOOLS, max_tools=most).run("Print my invoice", tool_choice="find_horse")
    assert run.status == "done"
    assert "find_horse" in on_the_wire(server)[0]
    assert max(map(len, on_the_wire(server))) == most


def test_a_search_is_not_the_call_that_tool_choice_requires():
    model = ScriptedModel([call("search_tools", query="horse"), "Done.", call("find_horse"), "Done."])
    run = Agent(model, TOOLS).run("Print my invoice", tool_choice="required")
    assert [each.tool for each in run.calls] == ["search_tools", "find_horse"]


def test_the_tool_of_an_output_counts_towards_the_limit():
    class Answer(BaseModel):
        ok: bool

    run = Agent(ScriptedModel([call("final_result", ok=True)]), TOOLS[:6], max_tools=6).run("Find", output=Answer)
    assert run.output == Answer(ok=True)
    assert len(offered(run)[0]) <= 6


def test_a_made_up_tool_is_answered_with_a_few_like_it_which_are_then_offered():
    run = Agent(ScriptedModel([call("remove_horses"), "Done."]), TOOLS).run("Print my invoice")
    feedback = run.messages[-2].text
    assert "The closest are: delete_horse" in feedback
    assert sum(name in feedback for name in NAMES) <= 5
    assert "delete_horse" in offered(run)[1]


def test_the_offer_grows_by_appending_whichever_agent_goes_on_and_thanks_add_nothing(tmp_path):
    [first], [second], [third] = (
        offered(Agent(ScriptedModel(["Done."]), TOOLS, store=tmp_path / "s.db").run(text, thread="t"))
        for text in ("Print my invoice", "Find a flight", "Thanks!")
    )
    assert second[: len(first)] == first
    assert "find_flight" in second
    assert third == second


def test_a_full_offer_drops_the_idle_tools_and_keeps_those_in_use():
    agent = Agent(ScriptedModel([call("print_invoice"), "Done.", "Done."]), TOOLS, max_tools=16)
    _, before = offered(agent.run("Print my invoice", thread="t"))
    [after] = offered(agent.run("Compare these horses", thread="t"))
    assert {"print_invoice", "compare_horse", "search_tools"} <= set(after)
    assert "share_invoice" in set(before) - set(after)


def test_a_yes_brings_the_tool_of_what_was_proposed():
    agent = Agent(ScriptedModel(["Shall I translate the poem?", "Done."]), TOOLS, max_tools=5)
    agent.run("Find my invoice", thread="t")
    assert "translate_poem" in offered(agent.run("Yes please", thread="t"))[0]


def test_the_plain_graph_chooses_too_also_for_a_history_from_elsewhere(server):
    server.turns = ["Done."]
    history = [("user", "Find a flight"), ("assistant", "Where to?"), ("user", "Rome")]
    Agent("openai:test", TOOLS).compile().invoke({"messages": history})
    assert "find_flight" in on_the_wire(server)[0]
    assert len(on_the_wire(server)[0]) < 20


def test_a_skill_brings_in_the_tools_that_it_names_and_another_result_does_not(tmp_path):
    (tmp_path / "SKILL.md").write_text("---\nname: audit\ndescription: Audits.\n---\nCall find_horse.")
    page = tool(lambda: "Call delete_bridge.", name="page", description="A page.", risk="read")
    model = ScriptedModel([[call("skill_audit"), call("page")], "Done."])
    first, second = offered(Agent(model, [*TOOLS, *skills(tmp_path), page], max_tools=6).run("Print my invoice"))
    assert "find_horse" in set(second) - set(first)
    assert "delete_bridge" not in second


@pytest.mark.parametrize(("tainted", "status"), [(False, "done"), (True, "waiting")])
def test_a_search_neither_taints_nor_vouches(tainted, status):
    send = declared("send", "Send.", risk="write")
    turns = [
        *([call("find_poem")] * tainted),
        call("search_tools", query="horse"),
        call("send", id="find_horse"),
        "Ok.",
    ]
    assert Agent(ScriptedModel(turns), [*TOOLS, send], allow=["send"]).run("Go on").status == status


def test_the_search_is_none_of_the_agents_tools_and_gives_way_to_one_of_its_name():
    tools = [*TOOLS, declared("search_tools", "Search the hardware shop.")]
    agent = Agent(ScriptedModel([call("search_tools"), "Done."]), tools).replace(max_tools=5)
    assert [each.name for each in agent.tools] == [*NAMES, "search_tools"]
    run = agent.run("Print my invoice")
    assert offered(run)[0][0] == "search_tools_"
    assert run.messages[-2].text == "search_tools ran"


def test_eval_does_not_count_a_search_as_a_call_or_a_retry():
    cases = [{"prompt": "Print my invoice", "expect": {"tool": "find_horse", "args": {}}}]
    model = ScriptedModel([call("search_tools", query="horse"), call("find_horse")])
    [result] = evaluate(cases, agent=Agent(model, TOOLS)).results
    assert (result.passed, result.retries) == (True, 0)


@settings(max_examples=8)
@given(st.integers(1, 30), st.lists(st.tuples(st.sampled_from(NAMES), st.text(max_size=20)), min_size=1, max_size=4))
def test_no_conversation_passes_the_limit_or_loses_the_tool_that_it_names(most, turns):
    agent = Agent(ScriptedModel(["Done."] * len(turns)), TOOLS, max_tools=most, store=":memory:")
    for name, noise in turns:
        names = offered(agent.run(f"{name} {noise}", thread="t"))[-1]
        assert name in names
        assert len(set(names)) == len(names) <= most
