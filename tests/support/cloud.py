"""Every way to reach a cloud model: by name or as a chat model, streamed or not, sync or async."""

from dataclasses import dataclass
from itertools import count, product

import pytest
from langchain_anthropic import ChatAnthropic
from langchain_ollama import ChatOllama
from langchain_openai import ChatOpenAI

from handrail import Agent
from support.agents import Driver

_timeouts = count(100)  # LangChain shares async clients with equal settings, and they would outlive a test's loop


@dataclass
class Route:
    own: bool
    way: str
    asynchronous: bool

    def agent(self, name, tools=(), **options):
        return Agent(chat_model(name) if self.own else name, tools, **options)

    def run(self, agent, message="go", **options):
        result = getattr(Driver(agent, None, self.asynchronous), self.way)(message, **options)
        return result if self.way == "run" else list(result)[-1]

    def __str__(self):
        return f"{'own' if self.own else 'named'}-{'a' * self.asynchronous}{self.way}"


def chat_model(name, **options):
    provider, _, model = name.partition(":")
    if provider == "ollama":
        return ChatOllama(model=model, **options)
    options |= {"model": model, "max_retries": 0, "timeout": next(_timeouts)}
    return ChatOpenAI(api_key="none", **options) if provider == "openai" else ChatAnthropic(max_tokens=999, **options)


ROUTES = [Route(*route) for route in product((False, True), ("run", "stream"), (False, True))]
_QUICK = (ROUTES[0], ROUTES[-1])  # opposite in each choice
routes = pytest.mark.parametrize(
    "route", [pytest.param(route, marks=() if route in _QUICK else pytest.mark.slow) for route in ROUTES], ids=str
)
