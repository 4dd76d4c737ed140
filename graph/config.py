"""What the nodes of one agent work with."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

from langchain_core.messages import SystemMessage
from langgraph.store.base import BaseStore

from handrail.base.memo import Memo
from handrail.base.text import to_json
from handrail.base.tokens import definition_tokens
from handrail.gate.config import GateConfig
from handrail.gate.toolset import Toolset
from handrail.graph.budget import Budget
from handrail.graph.request.tool_selection.catalogue import Catalogue, MaxTools, catalogue_of, with_search
from handrail.models.client import ModelClient
from handrail.models.request import Schemas
from handrail.tools.definition.context import Context, Deps
from handrail.tools.definition.tool import AnyTool

Prompt = str | Callable[[Context[Deps]], str | Awaitable[str]]


@dataclass(frozen=True)
class AgentConfig:
    gate: GateConfig
    """Its tools include the one that searches the others, where there are many."""
    model: ModelClient
    prompt: Prompt
    max_steps: int
    retries: int
    max_tools: MaxTools
    memory: BaseStore | None = None
    budget: Budget | None = None
    _by_toolset: "Memo[AgentConfig]" = field(default_factory=Memo, repr=False)

    @property
    def name(self) -> str:
        return self.gate.name

    def current(self) -> "AgentConfig":
        """Return the config with the tools that its MCP servers have now. This may start one, so it can block."""
        if not self.gate.sources:
            return self
        toolset = self.gate.sources.current()
        if known := self._by_toolset.get(toolset):
            return known
        tools = with_search(toolset.tools, self.max_tools)
        gate = replace(self.gate, toolset=Toolset(tools, toolset.allow))
        return self._by_toolset.put(toolset, replace(self, gate=gate, model=with_tools(self.model, tools)))

    @property
    def _fixed_prompt(self) -> str:
        return self.prompt if isinstance(self.prompt, str) else ""

    @cached_property
    def system(self) -> list[SystemMessage]:
        """The same object for every request, so that it is encoded once."""
        return [SystemMessage(self._fixed_prompt)] if self._fixed_prompt else []

    @cached_property
    def schemas(self) -> Schemas:
        return {name: tool.arguments.schema for name, tool in self.gate.tools.items()}

    @cached_property
    def catalogue(self) -> Catalogue | None:
        """None where every request holds all the tools."""
        return catalogue_of(self.gate.tools)

    @cached_property
    def tool_tokens(self) -> int:
        """In tokens, roughly."""
        return definition_tokens(len(to_json(self.model.definitions)))

    @cached_property
    def offer(self) -> Callable[[tuple[str, ...]], str]:
        """Returns the id under which the store keeps the prompt with these tools."""
        return lru_cache(1024)(lambda names: self.gate.store.offers.add(self._fixed_prompt, list(names)))


def with_tools(model: ModelClient, tools: Mapping[str, AnyTool]) -> ModelClient:
    read_only = frozenset(name for name, tool in tools.items() if (tool.shown_risk or tool.risk) == "read")
    return model.offering([tool.definition for tool in tools.values()], read_only)
