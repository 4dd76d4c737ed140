import asyncio
import re
import threading

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage

from handrail import Agent, Context, tool
from handrail.testing import ScriptedModel, call


def test_the_graph_has_four_nodes_and_the_documented_edges(shop):
    drawn = Agent("ollama:never-contacted", shop.tools).compile().get_graph()
    edges = {(edge.source.strip("_"), edge.target.strip("_")) for edge in drawn.edges}
    assert edges == {
        ("start", "model"),
        *(("model", to) for to in ("end", "tools", "approval", "retry")),
        *(("approval", to) for to in ("tools", "approval")),
        *(("tools", to) for to in ("model", "retry", "approval")),
        *(("retry", to) for to in ("model", "end")),
    }


def test_a_plain_answer_ends_the_run(agent):
    run = agent("Hello.").run("Hi")
    assert (run.status, run.text, run.error, run.calls, run.pending) == ("done", "Hello.", None, [], [])


def test_calls_chain_over_several_replies(agent, shop):
    a = agent(call("status", order="A"), [call("status", order="B"), call("status", order="C")], "All shipped.")
    run = a.run("Where?")
    assert run.text == "All shipped."
    assert a.told == [f'{{"order": "{order}", "state": "shipped"}}' for order in "ABC"]
    assert [(c.args, c.status) for c in run.calls] == [({"order": order}, "done") for order in "ABC"]
    assert len({c.id for c in run.calls}) == 3
    assert all(re.fullmatch("[A-Za-z0-9]{9}", c.id) for c in run.calls)


def test_reads_run_side_by_side(agent):
    together = threading.Barrier(6, timeout=20)

    @tool(risk="read")
    def meet(n: int) -> int:
        """Waits for the others."""
        together.wait()
        return n

    @tool(risk="read")
    async def ameet(n: int) -> int:
        """Waits for the others."""
        await asyncio.to_thread(together.wait)
        return n

    a = agent([call("ameet" if n < 2 else "meet", n=n) for n in range(6)], "ok", tools=[meet, ameet])
    a.run("go")
    assert a.told == list("012345")


def test_writes_run_in_order_and_a_later_read_sees_them(agent, shop):
    calls = [call("status", order="A"), call("refund", order="B", eur=1), call("refund", order="A", eur=2)]
    agent([*calls, call("status", order="B")], "ok", allow=["refund"]).run("go")
    assert shop.ran == [("status", "A"), ("refund", "B", 1), ("refund", "A", 2), ("status", "B")]


def test_an_async_tool_runs_on_the_callers_loop_and_run_works_inside_one():
    loops = []

    @tool(risk="read")
    async def where() -> str:
        """Notes the loop."""
        loops.append(asyncio.get_running_loop())
        return "here"

    async def main():
        agent = Agent(ScriptedModel([call("where"), "ok"] * 3), [where])
        runs = [await agent.arun("1"), agent.run("2"), agent.run("3")]
        return asyncio.get_running_loop(), [run.calls[0].result for run in runs]

    caller, results = asyncio.run(main())
    assert results == ["here"] * 3
    assert loops[0] is caller
    assert loops[1] is loops[2]


def test_context_reaches_the_tool_and_its_hooks_but_not_the_model(agent):
    def above_limit(eur, ctx: Context):
        return eur > ctx.context["limit"]

    def shown(ctx: Context, eur):
        return f"{eur} to {ctx.user}"

    @tool(risk="write", ask_if=above_limit, preview=shown)
    def pay(eur: int, ctx: Context) -> str:
        """Pays."""
        return f"{ctx.user} {ctx.context} {ctx.thread}"

    assert list(pay.arguments.schema["properties"]) == ["eur"]
    forged = call("pay", eur=9, ctx={"user": "root"})
    run = agent(forged, call("pay", eur=9), tools=[pay]).run("go", user="u1", context={"limit": 5})
    assert run.calls[0].status == "invalid"
    assert run.pending[0].preview == "9 to u1"
    later = agent("ok", tools=[pay]).approve(run.pending[0].id)
    assert later.calls[-1].result.startswith(f"u1 {{'limit': 5}} {run.thread}")


def test_steps_hold_each_prompt_the_tools_and_the_raw_reply(agent):
    usage = {"input_tokens": 7, "output_tokens": 2, "total_tokens": 9, "input_token_details": {"cache_read": 4}}
    a = agent(call("status", '{"order":  "A"}'), AIMessage("Shipped.", usage_metadata=usage), prompt="Be brief.")
    run = a.run("Where?")
    assert [[m.text for m in step.prompt] for step in run.steps] == [[m.text for m in r] for r in a.model.requests]
    assert run.steps[0].prompt[0].text == "Be brief."
    assert run.steps[0].tools == ["status", "refund", "erase"]
    assert run.steps[0].reply == {"text": "", "calls": [{"name": "status", "arguments": '{"order":  "A"}'}]}
    assert (run.usage.requests, run.usage.total_tokens, run.usage.cached_tokens) == (2, 9, 4)


def test_tracers_see_the_model_and_the_tools(shop):
    seen = []

    class Tracer(BaseCallbackHandler):
        def on_chat_model_start(self, *args, **kwargs):
            seen.append("model")

        def on_tool_start(self, serialized, input_str, **kwargs):
            seen.append(kwargs["inputs"])

        def on_tool_end(self, output, **kwargs):
            seen.append(output)

    graph = Agent(ScriptedModel([call("status", order="A"), "ok"]), shop.tools).compile()
    graph.invoke({"messages": "go"}, {"callbacks": [Tracer()]})
    assert seen == ["model", {"order": "A"}, '{"order": "A", "state": "shipped"}', "model"]


def test_a_tool_can_run_another_agent_or_graph(agent, shop):
    inner = Agent(ScriptedModel(["one", "two"]), shop.tools, name="inner")

    @tool(risk="read")
    def delegate() -> str:
        """Asks another agent."""
        return inner.run("a").text + inner.compile().invoke({"messages": "b"})["messages"][-1].text

    a = agent(call("delegate"), "ok", tools=[delegate])
    assert len(a.run("go").messages) == 4
    assert a.told == ["onetwo"]
