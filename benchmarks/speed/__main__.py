"""Times Handrail beside its peers, against a scripted server in another process. Needs uv, and Linux or macOS.

    python benchmarks/speed                    everything, which takes about seven minutes
    python benchmarks/speed --quick            smaller work and two rounds
    python benchmarks/speed short tools --peer Agno
    python benchmarks/speed --publish          also writes the tables and the chart of docs/speed.md

A ratio is a peer's time over Handrail's in the same round: the table has the median of the rounds.
"""

import argparse
import json
import os
import platform
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import processes
import report
import rows
from processes import CONTENDERS, HERE, OURS
from work import GATE_ROWS, ROWS, SIZES

ROOT = HERE.parents[1]
MARK = "<!-- python benchmarks/speed --publish -->"
EVERY_ROW = [*ROWS, *rows.START, *GATE_ROWS, *SIZES]


def hardware() -> str:
    listing = Path("/proc/cpuinfo")
    lines = listing.read_text("utf-8").splitlines() if listing.exists() else []
    chip = next((line.partition(": ")[2] for line in lines if line.startswith("model name")), platform.machine())
    return f"{os.cpu_count()} cores of {chip}, {platform.system()}, Python {platform.python_version()}"


def publish(figures: Path, measured: dict[str, report.Row]) -> None:
    page = ROOT / "docs" / "speed.md"
    before, _, after = page.read_text("utf-8").split(MARK)
    page.write_text(f"{before}{MARK}\n{report.tables(measured)}\n\nOn {hardware()}.\n{MARK}{after}", "utf-8")
    # Not among the peers: LangChain would find NumPy there, and start more slowly.
    draw = [
        "uv",
        "run",
        "-q",
        "--isolated",
        "--no-project",
        "--with",
        "matplotlib==3.11.2",
        "python",
        HERE / "chart.py",
    ]
    subprocess.run([*draw, figures, HERE / "chart.svg"], check=True, cwd=ROOT.anchor)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(EVERY_ROW)}; default: all")
    parser.add_argument("--peer", action="append", choices=list(CONTENDERS)[1:], help="only this one; may be repeated")
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--publish", action="store_true")
    parser.add_argument("--environment", type=Path, default=ROOT / "build" / "peers", help="where the peers go")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(EVERY_ROW):
        parser.error(f"{', '.join(unknown)} is no row. Choose from {', '.join(EVERY_ROW)}.")
    if options.publish and (options.rows or options.peer or options.quick):
        parser.error("Only a whole run can be published.")

    peers, began = processes.peers_python(options.environment.absolute()), time.monotonic()
    names = [name for name in CONTENDERS if name == OURS or name in (options.peer or CONTENDERS)]
    measured = {}
    with TemporaryDirectory() as folder, processes.stage(peers, Path(folder)) as stage:
        for key, row in rows.measure(stage, names, options.rows or EVERY_ROW, options.quick):
            measured[key] = row
            print(f"{time.monotonic() - began:4.0f} s  {row['title']}", file=sys.stderr)
    print(f"{report.tables(measured)}\n\n{hardware()}")

    figures = HERE / "figures.json" if options.publish else ROOT / "build" / "speed.json"
    figures.parent.mkdir(exist_ok=True)
    rounded = json.loads(json.dumps(measured), parse_float=lambda text: round(float(text), 4))
    figures.write_text(json.dumps({"hardware": hardware(), "rows": rounded}) + "\n", "utf-8")
    if options.publish:
        publish(figures, measured)
    print(f"The samples are in {figures}.", file=sys.stderr)


if __name__ == "__main__":
    main()
