"""The graph that `langgraph dev` serves: the model and the built-in tools, as settings give them."""

from handrail.agent import Agent
from handrail.tools import builtin

graph = Agent(tools=builtin()).compile()
