import io
from itertools import combinations, pairwise

import pytest
from langgraph.graph import MessagesState, StateGraph
from PIL import Image

from handrail import Agent, UsageError
from handrail.views import draw
from handrail.views.picture import node_order, route_edges


def test_every_edge_of_the_real_graph_gets_a_line_and_none_cross():
    shape = Agent("local").compile().get_graph()
    names = node_order(shape)
    assert names == ["__start__", "model", "approval", "tools", "retry", "__end__"]
    routes = route_edges(names, shape.edges, 50, 80)
    assert sorted(route.label for route in routes) == sorted(edge.data or "" for edge in shape.edges)

    def meet(one, other):  # both run along an axis
        spans = zip(zip(*one, strict=True), zip(*other, strict=True), strict=True)
        return all(min(a) <= max(b) and min(b) <= max(a) for a, b in spans)

    for one, other in combinations(routes, 2):
        assert not any(meet(a, b) for a in pairwise(one.points) for b in pairwise(other.points)), (one, other)


def test_it_draws_a_graph_of_your_own(tmp_path):
    parent = StateGraph(MessagesState).add_node("support", Agent("local").compile()).add_edge("__start__", "support")
    small = draw(parent.compile())
    small.save(tmp_path / "graph.png")
    with Image.open(tmp_path / "graph.png") as saved, Image.open(io.BytesIO(draw(Agent("local")).png)) as large:
        assert saved.width == 2 * small.width and saved.height < large.height


def test_it_refuses_what_is_no_graph():
    with pytest.raises(UsageError, match="not str"):
        draw("agent")
