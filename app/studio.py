"""The graph that `langgraph dev` serves: the model and the built-in tools, as settings give them."""

from handrail.agent import Agent
from handrail.tools import builtin
from handrail.tools.mcp import mcp_servers

graph = Agent(tools=[*builtin(), *mcp_servers()]).compile()
