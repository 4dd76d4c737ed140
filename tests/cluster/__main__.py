"""The test under fire: `python tests/cluster`. The defaults are its long form."""

import argparse
import json
import sys
from pathlib import Path

sys.path[0] = str(Path(__file__).parents[1])

from cluster.fire import Plan, failures, fire  # noqa: E402

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--threads", type=int, default=Plan.threads)
parser.add_argument("--at-once", type=int, default=Plan.at_once)
parser.add_argument("--workers", type=int, default=Plan.workers)
parser.add_argument("--kill-every", type=float, default=Plan.kill_every, metavar="SECONDS")
parser.add_argument("--patience", type=float, default=Plan.patience, metavar="SECONDS")
parser.add_argument("--save", type=Path, metavar="FILE", help="Keeps the counts so far, and the server's log beside.")
report = fire(Plan(**vars(parser.parse_args())))
print(json.dumps(report, indent=2))
sys.exit(bool(failures(report)))
