"""What a service gives a run: deps, a prompt function, long-term memory and a config."""

import sqlite3
from typing import Annotated
from uuid import uuid4

import pytest
from langchain_core.runnables import RunnableConfig
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_store
from langgraph.prebuilt import InjectedStore, ToolRuntime
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore

from handrail import Agent, Context, Effect, Gate, SetupError, UsageError, tool
from handrail.testing import ScriptedModel, call
from support.hosts import with_node


class Bank:
    def __init__(self):
        self.seen = []

    def __reduce_ex__(self, protocol):
        raise AssertionError("deps were copied or pickled")

    def __bool__(self):
        return False


def effect(eur, ctx: Context[Bank]):
    ctx.deps.seen.append(("effect", eur))
    return Effect()


@tool(effect=effect)
def pay(eur: int, ctx: Context[Bank]) -> str:
    """Pay."""
    ctx.deps.seen.append(("paid", eur))
    return "paid"


def dump(path):
    return "\n".join(sqlite3.connect(path).iterdump())


def test_each_call_uses_its_own_deps_or_else_the_agents(agent):
    own, first, second = Bank(), Bank(), Bank()
    a = agent(call("pay", eur=1), call("pay", eur=3), "Done.", tools=[pay], deps=own)
    assert list(pay.arguments.schema["properties"]) == ["eur"]
    run = a.run("go", deps=first)
    run = a.approve(run.pending[0].id, {"eur": 2}, deps=second)
    assert a.approve(run.pending[0].id).status == "done"
    assert set(first.seen) == {("effect", 1)}
    assert [[eur for what, eur in bank.seen if what == "paid"] for bank in (second, own)] == [[2], [3]]


def test_a_resume_and_a_stream_keep_their_deps_through_on_approval(agent):
    a = agent(
        ValueError("down"), call("pay", eur=1), "Done.", call("pay", eur=2), "Done.", tools=[pay], on_approval=bool
    )
    run = a.run("go", deps=Bank())
    a.resume(run.thread, deps=(resumed := Bank()))
    list(a.stream("again", deps=(streamed := Bank())))
    assert (resumed.seen[-1], streamed.seen[-1]) == (("paid", 1), ("paid", 2))


def test_a_process_without_deps_does_not_spend_the_yes(agent):
    a = agent(call("pay", eur=1), tools=[pay])
    with pytest.raises(SetupError, match=r"pay .*deps"):
        a.run("go")
    assert a.threads() == []
    (approval,) = a.run("go", deps=Bank()).pending
    with pytest.raises(SetupError, match="deps"):
        a.approve(approval.id)
    assert a.pending() == [approval]


def test_a_gate_has_deps():
    gate, config = Gate([pay], deps=(bank := Bank())), {"configurable": {"thread_id": "1"}}
    graph = with_node(gate, ScriptedModel([call("pay", eur=1), "Done."]), InMemorySaver())
    graph.invoke({"messages": ["go"]}, config)
    with pytest.raises(UsageError, match="runs nothing"):
        gate.approve(gate.pending()[0].id, deps=bank)
    gate.approve(gate.pending()[0].id)
    graph.invoke(None, config)
    assert bank.seen[-1] == ("paid", 1)


def test_a_client_of_the_compiled_graph_cannot_replace_the_deps():
    agent = Agent(ScriptedModel(["Hi."]), prompt=lambda ctx: ctx.deps, deps="ours")
    agent.compile().invoke({"messages": ["go"]}, {"configurable": {"__handrail_deps": "theirs"}})
    assert agent._options.model.requests[0][0].text == "ours"


def test_the_prompt_follows_the_context_and_is_deleted_with_its_thread(agent, tmp_path):
    async def prompt(ctx):
        return f"For {ctx.user} in {ctx.context['city']}, {len(ctx.deps)}"

    a = agent("A.", "B.", prompt=prompt, deps="private-deps", store=tmp_path / "s.db")
    ann = a.run("go", user="ann", context={"city": "Ulm"})
    bob = a.run("go", user="bob", context={"city": "Rom"})
    assert [request[0].text for request in a.model.requests] == ["For ann in Ulm, 12", "For bob in Rom, 12"]
    a.delete(ann.thread)
    assert a.get(bob.thread).steps[0].prompt[0].text == "For bob in Rom, 12"
    assert "Ulm" not in dump(tmp_path / "s.db") and "private-deps" not in dump(tmp_path / "s.db")


@pytest.mark.parametrize(("deps", "said"), [({}, "KeyError"), ({"text": 5}, "returned int")])
def test_a_failing_prompt_keeps_the_message(agent, deps, said):
    a = agent("Hi.", prompt=lambda ctx: ctx.deps["text"])
    run = a.run("go", deps=deps, config={"metadata": {"run_id": "ours"}})
    assert (run.status, said in run.error, [m.text for m in run.messages]) == ("failed", True, ["go"])
    assert a.resume(run.thread, deps={"text": "Be brief."}).text == "Hi."


@pytest.mark.parametrize("options", [{"prompt": lambda: ""}, {"prompt": 5}, {"memory": {}}])
def test_a_faulty_option_is_refused(options):
    with pytest.raises(SetupError, match=next(iter(options))):
        Agent(ScriptedModel([]), **options)


def test_memory_is_shared_by_threads_and_the_runtime_has_the_context(agent):
    @tool(risk="read")
    def keep(runtime: ToolRuntime) -> str:
        """Keep."""
        runtime.store.put(("facts",), "city", dict(runtime.context))
        runtime.context.clear()
        return "kept"

    @tool(risk="read")
    def recall(store: Annotated[BaseStore, InjectedStore()], ctx: Context) -> list:
        """Recall."""
        return [store.get(("facts",), "city").value["city"], store is get_store(), len(ctx.context)]

    a = agent(call("keep"), call("recall"), "A.", call("recall"), "B.", tools=[keep, recall], memory=InMemoryStore())
    assert a.run("go", context={"city": "Ulm"}).calls[1].result.replace(" ", "") == '["Ulm",true,1]'
    assert a.run("go").calls[0].result.replace(" ", "") == '["Ulm",true,0]'


def test_the_config_reaches_callbacks_and_tools_and_can_be_passed_on(agent):
    inner = Agent(ScriptedModel(["Inner."]), name="inner")

    @tool
    def ask(config: RunnableConfig) -> str:
        """Ask."""
        return f"{config['configurable']['tenant']} {inner.run('go', config=config).text}"

    traces, id = RunCollectorCallbackHandler(), uuid4()
    config = {"callbacks": [traces], "tags": ["shop"], "run_id": id, "configurable": {"tenant": "t1"}}
    run = agent(call("ask"), "Done.", tools=[ask]).run("go", config=config, on_approval=bool)
    assert run.calls[0].result == "t1 Inner."
    assert [(trace.id == id, "shop" in trace.tags) for trace in traces.traced_runs] == [(True, True), (False, True)]
    assert config["run_id"] == id


@pytest.mark.parametrize("config", [[], {"tag": ["a"]}, {"configurable": {"thread_id": "1"}}])
def test_a_faulty_config_is_refused(agent, config):
    with pytest.raises(UsageError, match="config"):
        agent().run("go", config=config)


@pytest.mark.parametrize("has_own", [False, True])
def test_a_sub_agent_has_its_own_deps_and_memory_or_else_its_callers(agent, has_own):
    outer, own = ({"deps": Bank(), "memory": InMemoryStore()} for _ in range(2))
    used, unused = (own, outer) if has_own else (outer, own)
    same = tool(lambda: get_store() is used["memory"], name="same", description="Same.", risk="read")
    inner = Agent(ScriptedModel([call("same"), call("pay", eur=1), "Paid."]), [same, pay], **(own if has_own else {}))
    a = agent(call("billing", task="Pay."), "Done.", tools=[inner.as_tool("billing", description="Pays.")], **outer)
    assert a.approve(a.run("go").pending[0].id, {"eur": 2}).status == "done"
    assert (used["deps"].seen[-1], unused["deps"].seen) == (("paid", 2), [])
    assert inner._options.model.requests[1][-1].text == "true"
