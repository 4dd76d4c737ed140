"""The commands that show and stop the embedded models which are in memory: `loaded` and `unload`."""

import time

import click

from handrail.base.errors import NotFound
from handrail.cli.display.terminal import invocation, out, print_json, say
from handrail.cli.options import command, json_option


@command
@json_option
def loaded(agent: str | None, as_json: bool) -> None:
    """List the embedded models that are in memory."""
    from handrail.models.local import registry, resources

    workers = registry.running()
    if as_json:
        fields = ("model", "pid", "state", "until")
        print_json([{name: getattr(each, name) for name in fields} | {"memory": each.memory()} for each in workers])
        return
    for each in workers:
        state: str = each.state
        if each.until:
            state += f", ends in {max(each.until - time.time(), 0):.0f} s"
        elif state == "idle":
            state += ", ends with the last program that uses it"
        out(f"{each.model}  {resources.gigabytes(each.memory())}  process {each.pid}  {state}")
    say(f"To free the memory now: {invocation('unload')}" if workers else "No embedded model is loaded.")


@command
@click.argument("model", required=False)
@json_option
def unload(model: str | None, agent: str | None, as_json: bool) -> None:
    """Free the memory of an embedded MODEL, or of all."""
    from handrail.models.local import registry

    workers = [each for each in registry.running() if model in (None, each.model, f"local:{each.model}")]
    if model and not workers:
        raise NotFound(f"{model} is not loaded. To see what is: {invocation('loaded')}")
    for each in workers:
        registry.stop(each)
    if as_json:
        print_json({"unloaded": [each.model for each in workers]})
    else:
        say("\n".join(f"{each.model} is unloaded." for each in workers) or "No embedded model is loaded.")
