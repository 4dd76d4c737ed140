"""Turns samples into ratios, and those into Markdown tables."""

from dataclasses import dataclass
from statistics import median
from typing import Any

from processes import OURS

Row = dict[str, Any]


@dataclass(frozen=True)
class Ratio:
    """A contender's time over Handrail's, round by round."""

    middle: float
    least: float
    most: float
    stopped_at: int | None
    """The step at which the contender ran out of time. The true ratio is higher."""

    def __str__(self) -> str:
        if self.stopped_at:
            return f"> {self.middle:.1f}x (stopped at step {self.stopped_at:,})"
        return f"{self.middle:.1f}x" + (f" ({self.least:.1f}–{self.most:.1f})" if self.least < self.most else "")


def ratio(row: Row, name: str) -> Ratio:
    theirs, ours, clock = row["samples"][name], row["samples"][OURS], row["clock"]
    each = [their[clock] / our[clock] for their, our in zip(theirs, ours, strict=True)]
    steps = theirs[0].get("steps")
    return Ratio(median(each), min(each), max(each), steps if steps != row.get("steps") else None)


def middle(row: Row, name: str, figure: str) -> float:
    return float(median(sample[figure] for sample in row["samples"][name]))


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"


def table(lines: list[list[str]]) -> str:
    head, *body = [f"| {' | '.join(cells)} |" for cells in lines]
    return "\n".join([head, "|" + "---|" * len(lines[0]), *body])


def times(rows: list[Row]) -> str:
    peers = [name for name in dict.fromkeys(name for row in rows for name in row["samples"]) if name != OURS]
    lines = [["Work", OURS, *peers]]
    for row in rows:
        ours = duration(middle(row, OURS, row["clock"])) + (" CPU" if row["clock"] == "cpu" else "")
        lines.append([row["title"], ours, *(str(ratio(row, p)) if p in row["samples"] else "" for p in peers)])
    return table(lines)


def stores(row: Row) -> str:
    sizes = {name: size for name in row["samples"] if (size := middle(row, name, "store"))}
    cells = [
        f"{size / 1e6:.1f} MB" + (f" ({size / sizes[OURS]:.1f}x)" * (name != OURS)) for name, size in sizes.items()
    ]
    return table([["Store", *sizes], [row["title"], *cells]])


def growth(row: Row) -> str:
    lines = [
        [f"{s['steps']:,}", f"{s['store'] / 1e6:.1f} MB", f"{s['memory'] / 1e6:.0f} MB", duration(s["cpu"])]
        for s in row["growth"]
    ]
    return table([["Handrail's steps", "Store", "Added peak memory", "CPU"], *lines])


def tables(rows: dict[str, Row]) -> str:
    loop, start = ([row for row in rows.values() if ("steps" in row) is looped] for looped in (True, False))
    parts = [times(some) for some in (loop, start) if some]
    parts += [make(rows[key]) for key, make in (("long", stores), ("longest", growth)) if key in rows]
    return "\n\n".join(parts)
