"""The floor for an agent on LangGraph: two nodes around `ChatOpenAI` that check nothing, and a save after each."""

import asyncio
from pathlib import Path
from typing import Annotated, Any, TypedDict

from langchain_core.messages import AnyMessage, SystemMessage, ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.channels import DeltaChannel
from langgraph.graph import END, START, StateGraph
from langgraph.graph.message import _messages_delta_reducer
from langgraph.types import Command
from work import PROMPT, Desk

from contenders import with_create_agent


class State(TypedDict):
    messages: Annotated[list[AnyMessage], DeltaChannel(_messages_delta_reducer)]
    """A checkpoint holds only its step's messages, which is LangGraph's cheapest way to save."""


class Contender(with_create_agent.Contender):
    def __init__(self, desk: Desk, store: Path) -> None:
        self._functions = {function.__name__: function for function in [*desk.reads(), desk.write()]}
        self._chat = ChatOpenAI(model="scripted").bind_tools(list(self._functions.values()))
        graph = StateGraph(State).add_edge(START, "model").add_edge("tools", "model")
        graph.add_node("model", self._amodel if desk.work.is_async else self._model)
        graph.add_node("tools", self._atools if desk.work.is_async else self._tools)
        self._agent = graph.compile(with_create_agent.saver(desk, store))

    def _model(self, state: State) -> Command[Any]:
        return _route(self._chat.invoke([SystemMessage(PROMPT), *state["messages"]]))

    async def _amodel(self, state: State) -> Command[Any]:
        return _route(await self._chat.ainvoke([SystemMessage(PROMPT), *state["messages"]]))

    def _tools(self, state: State) -> State:
        return _answer(state, self._call(state))

    async def _atools(self, state: State) -> State:
        return _answer(state, await asyncio.gather(*self._call(state)))

    def _call(self, state: Any) -> list[Any]:
        return [self._functions[call["name"]](**call["args"]) for call in state["messages"][-1].tool_calls]


def _route(reply: Any) -> Command[Any]:
    return Command(update={"messages": [reply]}, goto="tools" if reply.tool_calls else END)


def _answer(state: Any, results: list[str]) -> State:
    calls = zip(state["messages"][-1].tool_calls, results, strict=True)
    return {"messages": [ToolMessage(result, tool_call_id=call["id"]) for call, result in calls]}
