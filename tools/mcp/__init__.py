"""The tools of MCP servers: one named in code, or those of the settings.

A server stays up across runs and event loops. It ends with `close()`, a `with` block, its last reference or this
process. A program is looked for on the PATH, then beside the running Python. Its list of up to 10,000 tools is read
again on its notice, after each call, before each write, and when it is 30 seconds old.

A server that cannot start is tried again after 5 seconds, then at doubling pauses of up to 5 minutes. One that dies
is restarted, and so is one that stays silent for 5 seconds after a timeout. An approval holds for the same schema,
description, command, folder, variables, URL, headers, and server name and version. A renewed token is no change.

Names are cut to 64 letters, digits, `_` and `-`, and descriptions to 4,000 characters. Invalid parts of a schema and
remote references are left out. A result gives text, JSON and up to 20 images, and a note for other binary data.

`allow` also takes a tool's name behind its server's, as in `time_convert_time`. While a server is not up yet, only
entries in that form hold. Name a tool that it adds later in `tools=["*", "deploy"]`. If a name in `exclude`,
`ask_if` or a stricter option matches no tool, no pattern loosens any tool, so that a misspelt exception still asks.

Headers and variables of six characters or more are masked as secrets, unless their name marks something else, such
as PROJECT_ID, or a variable is a path, an address, a number or plain words. So are random-looking arguments and
parts of a URL, from 20 characters on.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from handrail.base.errors import SetupError
from handrail.base.settings import Settings, default_config
from handrail.tools.definition.source import ToolSource
from handrail.tools.definition.tool import Outbound, Risk
from handrail.tools.mcp.address import Address, Command
from handrail.tools.mcp.config import read_entries, server_arguments
from handrail.tools.mcp.server import MisconfiguredServer, Server
from handrail.tools.mcp.tool_options import ToolOptions, is_seconds


def mcp(
    server: Command,
    *,
    name: str | None = None,
    env: Mapping[str, str] | None = None,
    cwd: str | os.PathLike[str] | None = None,
    headers: Mapping[str, str] | None = None,
    oauth: Mapping[str, str] | None = None,
    transport: Literal["stdio", "http", "sse"] | None = None,
    tools: Sequence[str] | None = None,
    exclude: Sequence[str] = (),
    risk: Risk | Mapping[str, Risk] | None = None,
    targets: Sequence[str] | Mapping[str, Sequence[str]] | None = None,
    ask_if: Callable[..., object] | Mapping[str, Callable[..., object]] | None = None,
    timeout: float | Mapping[str, float] | None = None,
    outbound: Outbound | Mapping[str, Outbound] | None = None,
    public: bool | Mapping[str, bool] | None = None,
    trusted: bool | Mapping[str, bool] | None = None,
    idempotent: bool | Mapping[str, bool] | None = None,
    pinned: bool | Mapping[str, bool] | None = None,
    start_timeout: float = 30,
) -> Server:
    """Return an MCP server for an agent's `tools`. The options from `risk` to `pinned` are those of `tool`.

    Nothing starts until the agent runs. Each of those options takes one value for all tools,
    or values by name or pattern: `risk={"git_status": "read", "git_diff*": "read"}`.

    Args:
        server: A command line, a list of its words, or a URL. No shell reads it.
        name: Stands in messages, and before the name of a tool that clashes with another.
        env: The program's environment variables, beyond basic ones such as `PATH`.
        cwd: The program's working folder.
        headers: Sent with each request to a URL.
        oauth: For `login()`, where needed: `issuer`, `client_id`, `client_secret`, `scope` and `redirect_uri`.
        transport: `sse` for the older HTTP transport, which is the default if the URL ends in /sse.
        tools: The names or patterns of the tools to use. By default, all of them.
        exclude: Those to leave out.
        start_timeout: The seconds that the server has to list its tools.
    """
    if name is not None and not (isinstance(name, str) and name.strip() and name.isprintable()):
        raise SetupError("The name of an MCP server must be printable text.")
    if not is_seconds(start_timeout):
        raise SetupError("start_timeout takes a number of seconds above 0.")
    flags = {"outbound": outbound, "public": public, "trusted": trusted, "idempotent": idempotent, "pinned": pinned}
    tool_options = ToolOptions(tools, exclude, risk=risk, targets=targets, ask_if=ask_if, timeout=timeout, **flags)
    address = Address.of(server, env, cwd, headers, transport, oauth)
    return Server(name or address.name, address, tool_options, start_timeout)


def mcp_servers(file: str | os.PathLike[str] | None = None, *, settings: Settings | None = None) -> list[ToolSource]:
    """Return the servers in a JSON file, or by default those in the settings. None is started."""
    settings = settings or Settings.load()
    table = {} if file else settings.mcp_servers
    path = Path(file).expanduser().absolute() if file else settings.mcp_config
    entries = read_entries(path) if path else {}
    config_folder = (settings.config or default_config()).parent
    servers: list[ToolSource] = []
    for name in entries | table:
        entry: Any = entries.get(name)
        overrides, folder, workspace = table.get(name, {}), config_folder, settings.workspace
        # A table with no command or URL extends the file's entry, so risks can be set without editing that file.
        if path and name in entries and not overrides.keys() & {"command", "url"}:
            folder = path.parent
            if folder.name in (".vscode", ".cursor") and folder.parent != Path.home():
                folder = workspace = folder.parent
        else:
            entry = {}
            folder = folder if folder.is_dir() else Path.home()
        try:
            if keywords := server_arguments(entry, overrides, folder, workspace):
                servers.append(mcp(name=name, **keywords))
        except SetupError as error:
            servers.append(MisconfiguredServer(name, str(error)))
    return servers
