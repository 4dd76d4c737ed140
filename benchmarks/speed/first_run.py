"""A script that imports a contender, makes an agent with a new store, and runs one step."""

import sys
from importlib import import_module
from pathlib import Path
from uuid import uuid4

from work import ANSWER, Desk, Work

work, thread = Work("first", steps=1), uuid4().hex
agent = import_module(f"contenders.{sys.argv[1]}").Contender(Desk(work), Path(f"{thread}.db"))
sys.exit(agent.run(work.message(thread), thread) != ANSWER)
