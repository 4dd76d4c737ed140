"""The options that commands share, and how a command's errors become exit codes."""

import os
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from handrail.base import errors
from handrail.cli import shell_completion
from handrail.cli.display.terminal import print_json, say

EXIT = {"done": 0, "failed": 1, "usage": 2, "waiting": 3, "limit": 4, "stopped": 130, "cancelled": 130}
_USAGE_ERRORS = (errors.SetupError, errors.UsageError, errors.NotFound, errors.InvalidDecision)


def _set_config(context: click.Context, parameter: click.Parameter, path: Path | None) -> None:
    if path:  # through the environment, so that the module of a user's agent reads the same file
        os.environ["HANDRAIL_CONFIG"] = str(path.absolute())


config_option = click.option(
    "--config",
    type=click.Path(path_type=Path),
    metavar="FILE",
    expose_value=False,
    callback=_set_config,
    help="A TOML file of settings.",
)
_model_option = click.option(
    "-m", "--model", metavar="MODEL", help="openai:NAME, ollama:NAME, anthropic:NAME or local."
)
_context_option = click.option(
    "--context-window", type=click.IntRange(min=1), metavar="TOKENS", help="The model's context length."
)
thread_option = click.option(
    "-t", "--thread", metavar="THREAD", shell_complete=shell_completion.threads, help="The thread."
)
allow_option = click.option(
    "--allow", metavar="TOOL", multiple=True, shell_complete=shell_completion.writes, help="Let this write run unasked."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, and never ask.")
_agent_option = click.option("-a", "--agent", metavar="MODULE:NAME", help="Your own Agent or Gate.")


def model_options(function: Callable[..., Any]) -> Callable[..., Any]:
    return _model_option(_context_option(function))


def command(function: Callable[..., int | None]) -> click.Command:
    """Make a command that takes `-a` and `--config`, returns its exit code, and shows errors as one line."""

    @wraps(function)
    def wrapper(**options: Any) -> None:
        try:
            code = function(**options) or 0
        except errors.HandrailError as error:
            kind = "usage" if isinstance(error, _USAGE_ERRORS) else "failed"
            waiting = error.approvals if isinstance(error, errors.ThreadWaiting) else []
            say(f"Error: {error}", "red")
            if options.get("as_json"):
                pending = [approval.to_dict() for approval in waiting]
                print_json({"status": "waiting" if waiting else "failed", "error": str(error), "pending": pending})
            code = EXIT["waiting" if waiting else kind]
        except KeyboardInterrupt:
            code = EXIT["stopped"]
        raise click.exceptions.Exit(code)

    return click.command()(_agent_option(config_option(wrapper)))
