"""Tab completion for shells. It reads the stores, but never imports a user's agent or starts a server."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.shell_completion import CompletionItem, get_completion_class

from handrail.base.errors import HandrailError
from handrail.base.text import call_line, clip, revealed
from handrail.cli.lookup import main_store, stores

if TYPE_CHECKING:
    from handrail.store import Store

Candidates = Iterator[tuple[str, str]]
"""Each value, with its description."""

_LIMIT = 500
# Bash puts a completion on the command line unquoted, and on a server others choose the ids of threads.
_SHELL_SAFE = re.compile(r"\w[\w.:@/+=-]*")


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that lets Tab complete commands, ids and tools.

    \b
      bash, in ~/.bashrc:    eval "$(handrail completion bash)"
      zsh, after compinit:   eval "$(handrail completion zsh)"
      fish, in config.fish:  handrail completion fish | source
    """
    if kind := get_completion_class(shell):
        click.echo(kind(context.find_root().command, {}, "handrail", "_HANDRAIL_COMPLETE").source())


def _completer(
    candidates: Callable[[], Candidates],
) -> Callable[[click.Context, click.Parameter, str], list[CompletionItem[str]]]:
    def complete(context: click.Context, parameter: click.Parameter, incomplete: str) -> list[CompletionItem[str]]:
        found: dict[str, CompletionItem[str]] = {}
        with suppress(HandrailError):  # the command itself will say what is wrong
            for value, description in candidates():
                if value.startswith(incomplete) and _SHELL_SAFE.fullmatch(value):
                    line = " ".join(description[:200].replace(",", " ").split())  # fish cuts at a comma
                    found.setdefault(value, CompletionItem(value, help=clip(revealed(line), 60)))
        return list(found.values())

    return complete


@_completer
def approvals() -> Candidates:
    for store in _stores():
        yield from ((each.id, call_line(each.tool, each.args)) for each in store.approvals.pending(limit=_LIMIT))


@_completer
def threads() -> Candidates:
    yield from ((thread.id, thread.title) for store in _stores() for thread in store.listing(None, limit=_LIMIT))


@_completer
def grants() -> Candidates:
    yield from ((grant.id, grant.tool) for store in _stores() for grant in store.permissions.of_agent(None))


@_completer
def writes() -> Candidates:
    """Offer the built-in writes, and the tools that have needed approval in recent threads."""
    from handrail.tools import BUILTIN

    yield from ((tool.name, tool.description) for tool in BUILTIN if tool.risk == "write")
    for store in _stores():
        for thread in store.listing(None, limit=_LIMIT // 10):
            yield from ((call.tool, "") for call in store.calls.of_thread(thread.id) if call.approval)


def _stores() -> "list[Store]":
    database = main_store().database
    return stores(None) if database.shared or Path(database.location).is_file() else []
