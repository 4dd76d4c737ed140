"""Everything that the nodes of one agent work with."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

from langchain_core.messages import SystemMessage

from handrail.base.text import to_json
from handrail.gate.policy.permissions import Permission, shape_of
from handrail.gate.toolset import Sources
from handrail.graph.request.tool_selection.catalogue import Catalogue, MaxTools, catalogue_of
from handrail.models.client import ModelClient
from handrail.models.request import Schemas
from handrail.store import Store
from handrail.tools.definition.tool import AnyTool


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
    expire_after: Callable[[], float | None]
    """Gives the seconds that an approval stays valid. It may read the settings."""
    max_tools: MaxTools = "auto"
    sources: Sources | None = None
    """Where more tools come from at run time. A kit never changes: `now` gives the one that holds them."""

    def now(self) -> "Kit":
        """The kit with the tools of this moment. It may block, to start a server, so keep it off an event loop."""
        return self.sources.kit(self) if self.sources else self

    @property
    def problems(self) -> list[str]:
        """Why some of its tools are missing."""
        return self.sources.problems if self.sources else []

    @cached_property
    def system(self) -> list[SystemMessage]:
        """The same object for every request, so that it is encoded once."""
        return [SystemMessage(self.prompt)] if self.prompt else []

    @cached_property
    def schemas(self) -> Schemas:
        return {name: tool.arguments.schema for name, tool in self.tools.items()}

    @cached_property
    def catalogue(self) -> Catalogue | None:
        """None where every request holds all the tools."""
        return catalogue_of(self.tools)

    @cached_property
    def size_of_tools(self) -> int:
        """In tokens, roughly."""
        return len(to_json(self.model.definitions)) * 3 // 10

    @cached_property
    def offer(self) -> Callable[[tuple[str, ...]], str]:
        """Gives the id under which the store keeps the prompt with these tools."""
        return lru_cache(1024)(lambda names: self.store.offers.add(self.prompt, list(names)))

    @cached_property
    def shape(self) -> Callable[[str], str]:
        """Gives the fingerprint of a tool's declaration."""
        return cache(lambda name: shape_of(self.tools[name]))
