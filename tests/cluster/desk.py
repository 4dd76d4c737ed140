"""A user's own agent."""

from handrail import Agent, Context, tool
from handrail.tools import send_email


@tool(risk="write", targets=["text"], trusted=True)
def note(text: str, context: Context) -> str:
    """Take a note."""
    return f"{context.user} noted {text}"


graph = Agent(tools=[note, send_email]).compile()
