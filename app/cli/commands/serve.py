"""The commands for a team's server."""

from contextlib import suppress
from pathlib import Path

import click

from handrail.base.errors import UsageError
from handrail.cli.display.terminal import out, print_json, say
from handrail.cli.options import command, json_option


@command
@click.argument("file", metavar="AEGRA_JSON", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--workers", type=click.IntRange(1, 64), default=2, show_default=True, help="Worker processes.")
@click.option("--host", default="127.0.0.1", show_default=True, help="Any other than loopback needs tokens.")
@click.option("--port", type=click.IntRange(0, 65535), default=2026, show_default=True, help="0 takes a free one.")
@click.option("--data", type=click.Path(path_type=Path), metavar="FOLDER", help="Where PostgreSQL keeps its files.")
def serve(file: Path, workers: int, host: str, port: int, data: Path | None, agent: str | None) -> None:
    """Run the graphs in AEGRA_JSON on Aegra, with PostgreSQL and Redis, until Ctrl-C."""
    from handrail.server.launcher import launch

    if agent:
        raise UsageError(f'Name the agent in {file}: "graphs": {{"agent": "./shop.py:graph"}}.')
    with suppress(KeyboardInterrupt):
        launch(file, host, port, workers, data, lambda url: out(f"Serving on {url}"))


@command
@click.argument("name", required=False)
@click.option("--reviewer", is_flag=True, help="Its holder sees and decides every user's approvals.")
@click.option("--role", "roles", multiple=True, help="Its holder decides the calls that need this role.")
@click.option("--revoke", is_flag=True, help="Take back all of NAME's tokens.")
@click.option("--same-person", is_flag=True, help="Give a revoked NAME its threads and files back.")
@json_option
def token(
    name: str | None,
    reviewer: bool,
    roles: tuple[str, ...],
    revoke: bool,
    same_person: bool,
    agent: str | None,
    as_json: bool,
) -> None:
    """Make a token for NAME on the server, or list who has one."""
    from handrail.base.settings import Settings
    from handrail.server import tokens

    if (path := Settings.load().tokens) is None:
        raise UsageError("Set HANDRAIL_TOKENS to the file that is to hold the users, here and for the server.")
    if (name is None and (reviewer or roles or revoke)) or ((reviewer or roles) and revoke):
        raise UsageError("Give a NAME, with either --reviewer and --role, or --revoke.")
    if name is None and as_json:
        print_json([vars(account) for account in tokens.read(path).values()])
    elif name is None:
        for account in tokens.read(path).values():
            out(f"{'reviewer' if account.reviewer else 'user':<8}  {account.name}  {', '.join(account.roles)}".rstrip())
    elif revoke:
        count = tokens.revoke(path, name)
        print_json({"revoked": count}) if as_json else say(f"{name} has no token any more.")
    else:
        issued = tokens.issue(path, name, reviewer=reviewer, roles=roles, same_person=same_person)
        print_json({"name": name, "reviewer": reviewer, "roles": roles, "token": issued}) if as_json else out(issued)
        say(f"It is shown only now: {path} keeps its hash.", "dim")
