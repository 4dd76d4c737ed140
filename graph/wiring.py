"""The graph: four nodes, and where each may send a run.

    model     asks the model, and reads and validates its calls
    approval  puts sensitive calls to a person, and does nothing else
    tools     runs what is allowed, claiming each write in the store first
    retry     turns a failure into feedback, and ends a run that gets nowhere

A node returns `Command(goto=…)`. The labels below say when it takes each edge.
"""

from typing import Any

from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Checkpointer

from handrail.graph.config import Kit
from handrail.graph.node import Node
from handrail.graph.nodes.approval import approval
from handrail.graph.nodes.model import ModelNode
from handrail.graph.nodes.retry import retry
from handrail.graph.nodes.tools import tools
from handrail.graph.state import Input, Output, State

Graph = CompiledStateGraph[State, Any, Input, Output]


def build(kit: Kit, checkpointer: Checkpointer = None) -> Graph:
    graph = StateGraph(State, input_schema=Input, output_schema=Output)
    graph.add_edge(START, "model")
    graph.add_node(
        "model",
        ModelNode(kit),
        destinations={
            END: "answer",
            "tools": "safe calls",
            "approval": "sensitive calls",
            "retry": "unusable reply",
        },
    )
    graph.add_node(
        "approval",
        Node(kit, approval),
        destinations={"tools": "decided", "approval": "unreadable answer"},
    )
    graph.add_node(
        "tools",
        Node(kit, tools),
        destinations={"model": "results", "retry": "error", "approval": "outcome unknown"},
    )
    graph.add_node(
        "retry",
        Node(kit, retry),
        destinations={"model": "feedback", END: "budget spent"},
    )
    # `max_steps` and `retries` bound a run and say why it ended, so LangGraph's own limit must not come first.
    return graph.compile(checkpointer, name=kit.name).with_config(recursion_limit=10 * kit.max_steps + 1000)
