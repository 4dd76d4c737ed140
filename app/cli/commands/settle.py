"""The command that answers the question about an unknown outcome."""

from typing import TYPE_CHECKING, Any

import click

from handrail.cli import shell_completion
from handrail.cli.commands.run import decide
from handrail.cli.commands.serve import refer_to_server
from handrail.cli.options import command, json_option, model_options

if TYPE_CHECKING:
    from handrail.cli.session import Session
    from handrail.store.approvals import Approval


@command
@click.argument("id", shell_complete=shell_completion.approvals)
@click.argument(
    "outcome",
    metavar="{happened|not-happened|run-again}",
    nargs=-1,
    required=True,
    shell_complete=shell_completion.outcomes,
)
@model_options
@json_option
def settle(id: str, outcome: tuple[str, ...], **options: Any) -> int:
    """Say what became of a write whose outcome is unknown, and continue its run."""
    from handrail.gate.answers import read_outcome

    meaning = read_outcome(" ".join(outcome))
    refer_to_server(id, options["agent"], {"type": meaning})

    def decision(session: "Session", approval: "Approval") -> dict[str, Any]:
        if meaning == "run_again":
            session.require_tool(approval.tool)
        return {"type": meaning}

    return decide(id, decision, **options)
