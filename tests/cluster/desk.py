"""A user's own agent."""

from handrail import Agent, Approvers, Context, tool
from handrail.tools import send_email


@tool(
    risk="write",
    targets=["text"],
    trusted=True,
    approvers=lambda text: Approvers("finance", 2) if text == "large" else None,
)
def note(text: str, context: Context) -> str:
    """Take a note."""
    return f"{context.user} noted {text}"


graph = Agent(tools=[note, send_email]).compile()
