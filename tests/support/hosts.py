"""The graphs of users that a gate can stand in, driven sync or async."""

import asyncio

from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition

from handrail.testing import ScriptedModel

THREAD = {"configurable": {"thread_id": "t"}}


def with_middleware(gate, model, checkpointer, **options):
    return create_agent(model, middleware=[gate.middleware()], checkpointer=checkpointer, **options)


def with_node(gate, model, checkpointer, state_schema=MessagesState, context_schema=None, **options):
    builder = StateGraph(state_schema, context_schema=context_schema)
    builder.add_node("model", lambda state: {"messages": [model.bind_tools(gate.tools).invoke(state["messages"])]})
    builder.add_node("tools", gate.node())
    builder.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    return builder.compile(checkpointer, **options)


HOSTS = {"middleware": with_middleware, "node": with_node}


class Host:
    """A graph on the thread "t". Calling it invokes the graph."""

    def __init__(self, graph, model=None, asynchronous=False):
        self.graph, self.model, self._asynchronous = graph, model, asynchronous

    @classmethod
    def of(cls, kind, gate, turns, asynchronous=False, **options):
        model = ScriptedModel(list(turns))
        return cls(HOSTS[kind](gate, model, InMemorySaver(), **options), model, asynchronous)

    def __call__(self, input, config=THREAD, **options):
        input = {"messages": [input]} if isinstance(input, str) else input
        if self._asynchronous:
            return asyncio.run(self.graph.ainvoke(input, config, **options))
        return self.graph.invoke(input, config, **options)

    @property
    def told(self):
        """The results in the model's latest request."""
        return [message.text for message in self.model.requests[-1] if message.type == "tool"]


def asked(result):
    """The requests in a result's one interrupt."""
    (interrupt,) = result["__interrupt__"]
    return interrupt.value["action_requests"]
