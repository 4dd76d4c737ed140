"""Everything that the nodes of one agent work with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from langchain_core.messages import SystemMessage

from handrail.graph.policy import Permission
from handrail.models.client import ModelClient
from handrail.models.request import Schemas
from handrail.store import Store
from handrail.tools.core import AnyTool


@dataclass(frozen=True)
class Kit:
    name: str
    model: ModelClient
    tools: Mapping[str, AnyTool]
    store: Store
    prompt: str
    allow: Sequence[Permission]
    max_steps: int
    retries: int
    max_result: int

    @cached_property
    def system(self) -> list[SystemMessage]:
        """The same object for every request, so that it is encoded once."""
        return [SystemMessage(self.prompt)] if self.prompt else []

    @cached_property
    def schemas(self) -> Schemas:
        return {name: tool.arguments.schema for name, tool in self.tools.items()}

    @cached_property
    def offer(self) -> str:
        """The id under which the store keeps this prompt and these tools."""
        return self.store.offers.add(self.prompt, list(self.tools))
