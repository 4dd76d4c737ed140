"""Draws a compiled graph with Pillow, so that it needs no network, script or Graphviz.

The nodes stand in one column. Edges that skip ahead run down the right, and those that go back run up the left.
"""

import io
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from handrail.base.errors import UsageError

if TYPE_CHECKING:
    from langchain_core.runnables.graph import Edge, Graph

_SCALE = 4
"""Pillow draws jagged lines, so the picture is drawn large and reduced to twice its size on the screen."""
_ROW, _HALF_HEIGHT, _MARGIN = 92, 21, 16
_INK, _LINE, _FILL = "#1f2933", "#66717e", "#e3edfb"
Point = tuple[float, float]


@dataclass(frozen=True)
class Picture:
    png: bytes = field(repr=False)
    width: int

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as a PNG file."""
        Path(path).write_bytes(self.png)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return self.png, {"width": self.width}


@dataclass(frozen=True)
class Route:
    points: list[Point]
    label: str
    label_at: Point


def draw(graph: Any) -> Picture:
    """Draw the nodes and edges of an `Agent`, or of any compiled LangGraph graph."""
    from PIL import Image, ImageDraw, ImageFont

    compiled = graph.compile() if hasattr(graph, "compile") else graph
    if not hasattr(compiled, "get_graph"):
        raise UsageError(f"draw takes an Agent or a compiled graph, not {type(graph).__name__}.")
    shape = compiled.get_graph()
    large, small = ImageFont.load_default(15 * _SCALE), ImageFont.load_default(12 * _SCALE)
    names = node_order(shape)
    half = max(large.getlength(name) for name in names) / _SCALE / 2 + 24
    lane = max((small.getlength(_label(edge)) for edge in shape.edges), default=0) / _SCALE * 0.65 + 16
    routes = route_edges(names, shape.edges, half, lane)
    reach = [route.label_at[0] + side * lane * 0.7 for route in routes for side in (-1, 1)]
    left, top = min([-half, *reach]) - _MARGIN, -_HALF_HEIGHT - _MARGIN
    width, height = int(max([half, *reach]) + _MARGIN - left), (len(names) - 1) * _ROW - 2 * top
    image = Image.new("RGB", (width * _SCALE, height * _SCALE), "white")
    pen = ImageDraw.Draw(image)

    def at(x: float, y: float) -> Point:
        return (x - left) * _SCALE, (y - top) * _SCALE

    for route in routes:
        pen.line([at(*point) for point in route.points], _LINE, _SCALE + 1, "curve")
        pen.polygon([at(*point) for point in _arrowhead(*route.points[-2:])], _LINE)
    for route in filter(lambda route: route.label, routes):
        x0, y0, x1, y1 = pen.textbbox(at(*route.label_at), route.label, small, "mm")
        pen.rectangle((x0, y0 - 3 * _SCALE, x1, y1 + 3 * _SCALE), "white")
        pen.text(at(*route.label_at), route.label, _INK, small, "mm")
    for row, name in enumerate(names):
        y, is_end = row * _ROW, name in ("__start__", "__end__")
        box = (*at(-half, y - _HALF_HEIGHT), *at(half, y + _HALF_HEIGHT))
        pen.rounded_rectangle(box, (14 if is_end else 5) * _SCALE, "#f1f2f4" if is_end else _FILL, _LINE, _SCALE)
        pen.text(at(0, y), name.strip("_") if is_end else name, _INK, large, "mm")
    image.reduce(_SCALE // 2).quantize(64).save(png := io.BytesIO(), "png", optimize=True)
    return Picture(png.getvalue(), width)


def node_order(shape: "Graph") -> list[str]:
    """Sort the nodes topologically, as far as cycles allow."""
    following: dict[str, list[str]] = {name: [] for name in shape.nodes}
    for edge in shape.edges:
        following[edge.source].append(edge.target)
    finished: list[str] = []

    def visit(name: str) -> None:
        if (targets := following.pop(name, None)) is not None:
            for target in sorted(targets):
                visit(target)
            finished.insert(0, name)

    for name in shape.nodes:
        visit(name)
    return sorted(finished, key=lambda name: (name != "__start__", name == "__end__"))


def route_edges(names: list[str], edges: "list[Edge]", half: float, lane: float) -> list[Route]:
    """Return a line for each edge. `half` is half a node's width, and `lane` the gap between lines at the side."""
    row = {name: index for index, name in enumerate(names)}
    routes: list[Route] = []
    taken: list[tuple[int, int, int, int]] = []
    for edge in sorted(edges, key=lambda edge: abs(row[edge.target] - row[edge.source])):
        start, end = row[edge.source], row[edge.target]
        middle = (start + end) * _ROW / 2
        if end == start + 1:
            points: list[Point] = [(0, start * _ROW + _HALF_HEIGHT), (0, end * _ROW - _HALF_HEIGHT)]
            routes.append(Route(points, _label(edge), (0, middle - 3)))
            continue
        side, first, last = (1 if end >= start else -1), min(start, end), max(start, end)
        depth = 1 + max((d for s, a, b, d in taken if s == side and a <= last and first <= b), default=0)
        taken.append((side, first, last, depth))
        # A line further out meets its nodes further out, so that nested lines do not cross.
        spread = 14 if start == end else min(7 * depth - 15, _HALF_HEIGHT - 7)
        x = side * (half + lane * (depth - 0.25 if start == end else depth))
        y0, y1 = start * _ROW - side * spread, end * _ROW + side * spread
        routes.append(Route([(side * half, y0), (x, y0), (x, y1), (side * half, y1)], _label(edge), (x, middle)))
    return routes


def _label(edge: "Edge") -> str:
    return "" if edge.data is None else str(edge.data)


def _arrowhead(before: Point, tip: Point) -> list[Point]:
    x, y = tip
    dx, dy = (x > before[0]) - (x < before[0]), (y > before[1]) - (y < before[1])
    return [tip, (x - 8 * dx - 3.5 * dy, y - 8 * dy - 3.5 * dx), (x - 8 * dx + 3.5 * dy, y - 8 * dy + 3.5 * dx)]
