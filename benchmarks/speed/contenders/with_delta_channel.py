"""`create_agent` tuned with a delta channel, so that a checkpoint holds only its step's messages."""

from typing import Annotated

from langchain.agents import AgentState
from langchain_core.messages import AnyMessage
from langgraph.channels import DeltaChannel
from langgraph.graph.message import _messages_delta_reducer

from contenders import with_create_agent


class DeltaState(AgentState):
    messages: Annotated[list[AnyMessage], DeltaChannel(_messages_delta_reducer)]


class Contender(with_create_agent.Contender):
    state = DeltaState
