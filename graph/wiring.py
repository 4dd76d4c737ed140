"""The graph: four nodes, and where each may send a run. `ROUTES`, below, has every edge.

A call gets from the model to its tool and back through `model`, then `approval` if it needs a person, then `tools`,
and then `model` again. The nodes hold no rule on approval. They call the gate, as a user's own graph can.

    Node               Does                                                           Calls
    nodes/model.py     asks the model, and has its calls validated and reviewed       gate/planning.py
    nodes/approval.py  interrupts with the open questions, and stores the decisions   gate/interrupts.py
    nodes/tools.py     has each allowed call claimed, run and recorded                gate/batch.py
    nodes/retry.py     turns a failure into feedback, and ends a run that is stuck

Read gate/__init__.py next: it follows a call through the gate, and names the file of each rule on approval.
"""

from typing import Any

from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Checkpointer

from handrail.graph.config import AgentConfig
from handrail.graph.node import Node, Routes
from handrail.graph.nodes.approval import approval
from handrail.graph.nodes.model import ModelNode
from handrail.graph.nodes.retry import retry
from handrail.graph.nodes.tools import tools
from handrail.graph.state import Input, Output, State

Graph = CompiledStateGraph[State, Any, Input, Output]

ROUTES: dict[str, Routes] = {
    "model": {
        "answer": END,
        "safe calls": "tools",
        "sensitive calls": "approval",
        "unusable reply": "retry",
        "failure": END,
        "budget spent": END,
    },
    "approval": {
        "decided": "tools",
        "independent calls": "tools",
        "unreadable answer": "approval",
    },
    "tools": {
        "results": "model",
        "error": "retry",
        "outcome unknown": "approval",
        "new question": "approval",
    },
    "retry": {
        "feedback": "model",
        "budget spent": END,
        "failure": END,
    },
}
"""For each node: why it ended, and where the run goes then."""


def build(agent: AgentConfig, checkpointer: Checkpointer = None) -> Graph:
    graph = StateGraph(State, input_schema=Input, output_schema=Output)
    graph.add_edge(START, "model")
    nodes = {
        "model": ModelNode(agent, ROUTES["model"]),
        "approval": Node(agent, ROUTES["approval"], approval),
        "tools": Node(agent, ROUTES["tools"], tools),
        "retry": Node(agent, ROUTES["retry"], retry),
    }
    for name, node in nodes.items():  # a drawing labels each edge with the first reason that takes it
        graph.add_node(name, node, destinations={to: reason for reason, to in reversed(ROUTES[name].items())})
    compiled = graph.compile(checkpointer, store=agent.memory, name=agent.name)
    # `max_steps` and `retries` bound a run and say why it ended, so LangGraph's own limit must not come first.
    return compiled.with_config(recursion_limit=10 * agent.max_steps + 1000)
