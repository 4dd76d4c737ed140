"""The tools that are bound to a steered model."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from handrail.base.text import to_json
from handrail.models.providers.tool_choice import offered
from handrail.models.steering.signatures import signature
from handrail.prompts import render


class Tools:
    """The arguments of `bind_tools`, prepared once. A tool that `read_only` does not name may change something."""

    def __init__(self, tools: Sequence[Any] = (), choice: Any = None, read_only: Collection[str] = ()) -> None:
        # All stay in the prompt whatever the choice, so that the engine's prompt cache still fits.
        functions = [each["function"] for each in offered(tools, None)[0]]
        self.read_only = {each["name"] for each in functions}.intersection(read_only)
        reads = "\n".join(signature(each) for each in functions if each["name"] in self.read_only)
        writes = "\n".join(signature(each) for each in functions if each["name"] not in self.read_only)
        if reads and writes:
            self.listing = render("steering/tools_by_kind", reads=reads, writes=writes)
        else:
            self.listing = render("steering/tools", tools=reads or writes) if functions else ""
        self.about = {each["name"]: each.get("description") or "" for each in functions}
        self.values = list(_declared_values(functions))
        allowed, self.must_call = offered(tools, choice)
        self.parameters = {each["function"]["name"]: each["function"].get("parameters") or {} for each in allowed}
        self.reads = {name: schema for name, schema in self.parameters.items() if name in self.read_only}


def _declared_values(schema: Any) -> Iterator[str]:
    """Yield the values that a schema itself offers. An example in a description is none."""
    if isinstance(schema, Mapping):
        yield from (to_json(schema[key]) for key in ("enum", "const", "default") if key in schema)
    for part in schema.values() if isinstance(schema, Mapping) else schema if isinstance(schema, list) else ():
        yield from _declared_values(part)
