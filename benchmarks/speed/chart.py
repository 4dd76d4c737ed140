"""Draws saved figures: `python chart.py FIGURES.json CHART.svg`. It needs matplotlib."""

import json
import sys
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from processes import BARE, FLOOR, OURS
from report import duration, factor, middle, ratios

DRAWN = ("short", "long", "tools", "async")
COLOURS = {OURS: "#1f6feb", FLOOR: "#d0d7de", BARE: "#d0d7de"}


def draw(figures: Path, chart: Path) -> None:
    rows = [row for key, row in json.loads(figures.read_text("utf-8"))["rows"].items() if key in DRAWN]
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "handrail", "font.size": 9})
    figure = Figure(figsize=(9, 2.3 * ((len(rows) + 1) // 2)), layout="constrained")
    for number, row in enumerate(rows, 1):
        axes = figure.add_subplot((len(rows) + 1) // 2, 2, number)
        names = list(row["samples"])
        seconds = [middle(row, name, row["clock"]) for name in names]
        bars = axes.barh(names, seconds, color=[COLOURS.get(name, "#8c959f") for name in names])
        labels = ["" if name == OURS else f"  {factor(ratios(row, name))}" for name in names]
        axes.bar_label(bars, [duration(s) + label for s, label in zip(seconds, labels, strict=True)], padding=3)
        axes.set_title(f"{row['title']}: {'CPU' if row['clock'] == 'cpu' else 'wall'} time", loc="left", weight="bold")
        axes.set(xlim=(0, 1.35 * max(seconds)), xticks=[])
        axes.invert_yaxis()
        axes.tick_params(left=False)
        axes.spines[:].set_visible(False)
    figure.savefig(chart, metadata={"Date": None} if chart.suffix == ".svg" else None)


if __name__ == "__main__":
    draw(*map(Path, sys.argv[1:]))
