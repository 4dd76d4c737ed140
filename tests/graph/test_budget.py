"""Budgets, and the usage and cost of a run and a thread."""

import subprocess
import sys

import pytest
from langchain_core.messages import AIMessage

from handrail import Agent, Budget, SetupError, Usage, tool
from handrail.testing import ScriptedModel, call


def reply(name=None, tokens=100, model="gpt-4o", provider="openai", details=None, **args):
    """At gpt-4o's 2.50 USD for a million input tokens."""
    return AIMessage(
        "" if name else "Done.",
        tool_calls=[{"name": name, "args": args, "id": "1"}] if name else [],
        usage_metadata={"input_tokens": tokens, "output_tokens": 0, "total_tokens": tokens} | (details or {}),
        response_metadata={"model_name": model, "model_provider": provider},
    )


def looks(count, **options):
    return [reply("status", order=str(number), **options) for number in range(count)]


@pytest.mark.parametrize("budget", [Budget(tokens=150), Budget(usd=0.0004)])
def test_it_ends_the_run_and_a_resume_or_a_new_message_allows_as_much_again(agent, budget):
    a = agent(*looks(4), *looks(1), reply(), budget=budget)
    run = a.run("go")
    assert (run.status, run.usage.total_tokens, run.calls[-1].status) == ("limit", 200, "done")
    assert (a.resume(run.thread).status, a.get(run.thread).usage.requests) == ("limit", 4)
    last = a.run("again", thread=run.thread)
    assert (last.status, last.usage.cost, a.usage(run.thread).cost) == (
        "done",
        pytest.approx(0.0005),
        pytest.approx(0.0015),
    )


def test_a_pause_a_restart_and_an_outage_do_not_renew_it(agent):
    budget = Budget(tokens=150)
    waiting = agent(reply("refund", order="A", eur=1), budget=budget).run("go")
    assert agent(ValueError("down"), budget=budget).approve(waiting.pending[0].id).status == "failed"
    run = agent(*looks(1), budget=budget).resume(waiting.thread)
    assert (run.status, "200 tokens" in run.error) == ("limit", True)


def test_sub_agents_count_at_two_levels_across_a_restart(agent, shop, each_store):
    def desk(own, middle, inner):
        billing = Agent(ScriptedModel(inner), shop.tools, name="billing").as_tool(description="Pays.")
        office = Agent(ScriptedModel(middle), [billing], name="office", budget=Budget(tokens=10_000))
        return agent(*own, tools=[office.as_tool(description="Delegates.")], budget=Budget(tokens=450))

    waiting = desk(
        [reply("office", task="Pay.")], [reply("billing", task="Pay.")], [reply("refund", order="A", eur=1)]
    ).run("go")
    assert (waiting.status, waiting.usage.total_tokens) == ("waiting", 300)
    a = desk([], [], looks(2))
    run = a.approve(waiting.pending[0].id)
    assert (run.status, run.usage.requests, run.usage.cost) == ("limit", 5, pytest.approx(0.00125))
    assert a.usage(run.thread) == run.usage
    assert desk([reply()], [], []).resume(run.thread).status == "done"
    a.delete(run.thread)
    assert a.agent._store.marks.notes(run.thread, "usage", None) == []


def test_a_sub_agents_own_budget_ends_it_alone(agent, shop):
    inner = Agent(ScriptedModel(looks(2)), shop.tools, name="billing", budget=Budget(tokens=150))
    run = agent(reply("billing", task="Look."), reply(), tools=[inner.as_tool(description="Looks.")]).run("go")
    assert (run.status, run.calls[0].status, run.usage.total_tokens) == ("done", "error", 400)


def test_a_run_of_its_own_in_a_tool_counts_also_when_it_is_continued_elsewhere(agent, shop):
    def inner(*turns):
        return Agent(ScriptedModel(list(turns)), shop.tools, name="inner")

    start = tool(
        lambda: inner(reply("refund", order="A", eur=1)).run("go").status, name="start", description="Go.", risk="read"
    )
    a = agent(reply("start"), reply(), tools=[start], budget=Budget(tokens=350))
    run = a.run("go")
    assert (run.calls[0].result, run.usage.total_tokens) == ("waiting", 300)
    later = inner(*looks(2)).approve(inner().pending()[0].id)
    assert (later.status, later.usage.total_tokens, a.get(run.thread).usage.total_tokens) == ("limit", 300, 500)


def test_the_compiled_graph_keeps_its_budget(agent):
    assert agent(*looks(2), budget=Budget(tokens=150)).agent.compile().invoke({"messages": ["go"]})["status"] == "limit"


@pytest.mark.parametrize("unknown", [{"model": "no-such-model"}, {"provider": "ollama"}, {"tokens": 0}])
def test_an_unknown_price_is_never_zero(agent, unknown):
    run = agent(*looks(1), reply("status", order="B", **unknown), budget=Budget(usd=1)).run("go")
    assert (run.status, "unknown" in run.error, run.usage.cost) == ("failed", True, None)
    assert run.steps[0].usage.cost == pytest.approx(0.00025)
    assert agent(*looks(1, **unknown), reply(), budget=Budget(usd=1, tokens=1000)).run("go").status == "done"


@pytest.mark.parametrize("reason", ["content_filter", "malformed_function_call"])
def test_a_reply_that_is_discarded_is_still_paid_for(agent, reason):
    discarded = reply()
    discarded.response_metadata["finish_reason"] = reason
    a = agent(discarded, *looks(1), budget=Budget(tokens=150))
    run = a.run("go")
    assert run.usage.total_tokens == (100 if run.status == "failed" else 200)
    run = a.resume(run.thread) if run.status == "failed" else run
    assert (run.status, run.usage.requests, a.usage(run.thread).cost) == ("limit", 2, pytest.approx(0.0005))


def test_counts_without_their_requests_have_no_cost():
    assert (Usage().cost, Usage(1, 10, 10).cost) == (None, None)


def test_unreported_tokens_are_estimated_for_the_budget_alone(agent):
    run = agent(call("status", order="A"), budget=Budget(tokens=100)).run("word " * 200)
    assert (run.status, run.usage.total_tokens) == ("limit", 0)


def test_cached_and_reasoning_tokens_have_their_rates(agent):
    details = {
        "input_token_details": {"cache_read": 400},
        "output_tokens": 100,
        "output_token_details": {"reasoning": 60},
    }
    usage = agent(reply("final_result", 1000, details=details, value=1)).run("go", output=int).usage
    assert (usage, usage.cost) == (
        Usage(1, 1000, 100, 400, 60),
        pytest.approx((600 * 2.5 + 400 * 1.25 + 100 * 10) / 1e6),
    )
    written = {"input_token_details": {"ephemeral_5m_input_tokens": 200, "ephemeral_1h_input_tokens": 300}}
    claude = Usage.of([reply(None, 1000, "claude-haiku-4-5", "anthropic", written)])
    assert claude.cost == pytest.approx((500 * 1 + 200 * 1.25 + 300 * 2) / 1e6)


@pytest.mark.parametrize("name", ["openai:gpt-4o", "anthropic:claude-haiku-4-5"])
def test_a_named_model_has_a_cost_over_the_wire(server, name):
    server.turns = ["Hello."]
    assert 0 < Agent(name).run("Hi").usage.cost < 0.01


def test_a_model_on_ones_own_server_has_no_cost(server):
    server.turns = ["Hello."]
    usage = Agent("openai:gpt-oss-20b").run("Hi").usage
    assert (usage.total_tokens > 0, usage.cost) == (True, None)


@pytest.mark.parametrize("limits", [{}, {"tokens": 0}, {"tokens": True}, {"usd": float("nan")}, {"usd": "1"}])
def test_a_faulty_budget_is_refused(limits):
    with pytest.raises(SetupError, match="Budget"):
        Budget(**limits)


@pytest.mark.slow
def test_the_prices_are_loaded_only_for_a_cost(server):
    server.turns = ["Hello."]
    program = """
import sys
from handrail import Agent, Budget
run = Agent("openai:gpt-4o", budget=Budget(tokens=1000)).run("Hi")
run.to_dict()
assert "genai_prices" not in sys.modules
assert run.usage.cost and "genai_prices" in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
