from handrail.tools.definition.decorator import tool


# Trusted, because a person types the answer: an address in it is the user's own choice.
@tool(risk="read", trusted=True, public=True)
def ask_user(question: str) -> object:
    """Ask the user for something that you need and cannot look up, and wait for the answer."""
    from langgraph.types import interrupt  # the other tools load without LangGraph

    return interrupt(question)
