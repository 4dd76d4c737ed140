"""Marks text that goes into a thread but that the user did not type."""

from langchain_core.messages import HumanMessage

from handrail.base.errors import UsageError
from handrail.base.notes import stamp
from handrail.base.secrets import hide_known


def untrusted(text: str) -> HumanMessage:
    """A message that counts as piped input: `agent.run(["Answer this mail:", untrusted(mail)])`."""
    if not isinstance(text, str):
        raise UsageError(f"untrusted takes text, not {type(text).__name__}.")
    return HumanMessage(hide_known(text), response_metadata=stamp("piped"))
