import subprocess
import sys

PROGRAM = """
import sys
from handrail import Agent, tool
from handrail.testing import ScriptedModel, call

def look() -> str:
    "Look."
    return "seen"

assert Agent(ScriptedModel([call("look"), "ok"]), [tool(look, risk="read")], store=":memory:").run("Go").text == "ok"
assert not [name for name in sys.modules if name.startswith("handrail.tools.builtin")]

import handrail.tools.builtin.clock.get_time, handrail.tools.mcp.server, handrail.tools.skills.skill_file
from handrail.tools import *

assert all(map(callable, [builtin, mcp, skills])) and get_time in BUILTIN and "get_time" in dir(handrail.tools)
"""


def test_built_in_tools_load_on_first_use_and_no_sub_package_hides_a_function():
    subprocess.run([sys.executable, "-c", PROGRAM], check=True)
