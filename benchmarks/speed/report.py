"""Turns samples into ratios, and those into Markdown tables."""

from statistics import median
from typing import Any

from processes import OURS, RIVAL
from work import GATE_ROWS, ROWS, SIZES

Row = dict[str, Any]


def ratios(row: Row, name: str, figure: str | None = None) -> list[float]:
    """A contender's figure over Handrail's, round by round. By default the figure is the row's time."""
    figure, samples = figure or row["clock"], row["samples"]
    return [their[figure] / our[figure] for their, our in zip(samples[name], samples[OURS], strict=True)]


def factor(values: list[float]) -> str:
    value = median(values)
    return f"{value:.{2 if value < 2 else 1 if value < 100 else 0}f}x" if value else ""


def middle(row: Row, name: str, figure: str) -> float:
    return float(median(sample[figure] for sample in row["samples"][name]))


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"


def megabytes(size: float) -> str:
    return f"{size / 1e6:.1f} MB"


def table(head: list[str], body: list[list[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (head, *body)]
    return "\n".join([lines[0], "|" + "---|" * len(head), *lines[1:]]) if body else ""


def time_cells(row: Row, peers: list[str]) -> list[str]:
    ours = duration(middle(row, OURS, row["clock"])) + (" CPU" if row["clock"] == "cpu" else "")
    return [row["title"], ours, *(factor(ratios(row, peer)) for peer in peers)]


def beside_peers(rows: dict[str, Row]) -> str:
    loops = [row for key, row in rows.items() if key in ROWS]
    peers = [name for name in (loops[0]["samples"] if loops else ()) if name != OURS]
    body = [time_cells(row, peers) for row in loops]
    if long := rows.get("long"):
        sizes = [factor(ratios(long, peer, "store")) for peer in peers]
        body.append([f"The store after {long['steps']} steps", megabytes(middle(long, OURS, "store")), *sizes])
    return table(["Work", OURS, *peers], body)


def starts(rows: dict[str, Row]) -> str:
    body = [time_cells(row, [RIVAL]) for key, row in rows.items() if key not in ROWS | GATE_ROWS | SIZES]
    return table(["Start", OURS, RIVAL], body)


def gates(rows: dict[str, Row]) -> str:
    body = []
    for row in (row for key, row in rows.items() if key in GATE_ROWS):
        ours = factor([1 / ratio for ratio in ratios(row, RIVAL)])
        body.append([row["title"], f"{duration(middle(row, RIVAL, 'cpu'))} CPU", f"{ours} that"])
    return table([RIVAL, "With LangChain's approval middleware", "With the gate"], body)


def sizes(rows: dict[str, Row]) -> str:
    def each(size: Row) -> float:
        return middle(size, OURS, "cpu") / (size["runs"] if size["runs"] > 1 else size["steps"])

    body = []
    for row in (row for key, row in rows.items() if key in SIZES):
        for size in row["sizes"]:
            cpu = f"{each(size) * 1000:.1f} ms a {'run' if size['runs'] > 1 else 'step'}"
            memory, threads = (max(sample[name] for sample in size["samples"][OURS]) for name in ("memory", "threads"))
            body.append([size["title"], cpu, megabytes(middle(size, OURS, "store")), megabytes(memory), str(threads)])
    return table([f"{OURS} alone", "CPU", "Store", "Added peak memory", "Threads"], body)


def tables(rows: dict[str, Row]) -> str:
    return "\n\n".join(filter(None, (make(rows) for make in (beside_peers, starts, gates, sizes))))
