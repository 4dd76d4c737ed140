"""`handrail login`: the OAuth login to an MCP server."""

import click

from handrail.base.errors import SetupError, choices
from handrail.cli.display.terminal import say
from handrail.cli.options import command


@command
@click.argument("server")
@click.option("--forget", is_flag=True, help="Delete the stored login instead, and revoke it.")
def login(server: str, forget: bool, agent: str | None) -> None:
    """Log in to an MCP server, given its name in the settings or its URL."""
    from handrail.tools.mcp import mcp, mcp_servers
    from handrail.tools.mcp.server import Server

    known = {server: mcp(server)} if "://" in server else {each.name: each for each in mcp_servers()}
    if server not in known:
        names = f"Choose from: {choices(server, list(known))}. Or give" if known else "Give"
        raise SetupError(f"The settings have no MCP server {server!r}. {names} the server's URL.")
    if not isinstance(found := known[server], Server):
        raise SetupError(str(found.problem))
    if forget:
        say(f"No login to {found.name} is stored now." + " It was revoked." * found.logout())
    else:
        found.login()
        say(f"Logged in to {found.name}.")
