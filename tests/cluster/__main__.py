"""The test under fire: `python tests/cluster`. The defaults are its long form.

It needs Linux and the `server` extra, and runs `deploy/start` with two workers, a scripted model server and a real
SMTP server on loopback. 1,000 threads of two users run, 100 at a time, each with a mail to approve. Every fourth
then asks for a second mail, which is rejected, so that a stray approval would show.

Every decision is sent twice at once: a third without an id, a third with it, and a third by a reviewer. A worker
gets SIGKILL every 20 seconds, every other time while the mail server holds an unanswered mail. PostgreSQL and Redis
are each crashed once. The judge is the mail server's log, and each thread's messages and record are checked too. All
workers are on one machine, so a network partition is not tested.
"""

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
