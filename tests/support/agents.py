"""A small shop whose tools record what really ran, and one way to drive an agent sync or async."""

import asyncio

from langchain_core.messages import AIMessage, ToolMessage

from handrail import Agent, tool
from handrail.testing import ScriptedModel


class Shop:
    def __init__(self):
        self.ran = []

        @tool(risk="read")
        def status(order: str) -> dict:
            """Look up where an order is."""
            self.ran.append(("status", order))
            return {"order": order, "state": "shipped"}

        @tool(risk="write", targets=["order"])
        def refund(order: str, eur: float, note: str = "") -> str:
            """Pay money back."""
            self.ran.append(("refund", order, eur))
            return f"refunded {eur:g} for {order}"

        @tool(risk="destructive")
        def erase(order: str) -> str:
            """Erase an order."""
            self.ran.append(("erase", order))
            return "erased"

        self.status, self.refund, self.erase = status, refund, erase
        self.tools = [status, refund, erase]


class Driver:
    """Calls an agent's sync methods, or their async twins."""

    def __init__(self, agent, model, asynchronous):
        self.agent, self.model, self._asynchronous = agent, model, asynchronous

    def __getattr__(self, name):
        if not self._asynchronous:
            return getattr(self.agent, name)
        twin = getattr(self.agent, f"a{name}")

        async def collect(*args, **kwargs):
            return [event async for event in twin(*args, **kwargs)]

        return lambda *args, **kwargs: asyncio.run((collect if name.startswith("stream") else twin)(*args, **kwargs))

    @property
    def told(self):
        """The results in the model's latest request."""
        return [message.text for message in self.model.requests[-1] if isinstance(message, ToolMessage)]


def scripted(turns, tools, asynchronous=False, **options):
    model = ScriptedModel(turns)
    return Driver(Agent(model, tools, **options), model, asynchronous)


def assert_paired(messages):
    """Each call has exactly one result, directly after it and in its order."""
    expected = []
    for message in messages:
        if isinstance(message, ToolMessage):
            assert message.tool_call_id == expected.pop(0)
        else:
            assert not expected
            expected = [call["id"] for call in message.tool_calls] if isinstance(message, AIMessage) else []
    assert not expected
