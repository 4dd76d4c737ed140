"""What `handrail doctor` tries. Each check says what it found, or raises an error that names the fix."""

import os
from collections.abc import Callable
from functools import partial

from handrail.agent import Agent
from handrail.base.errors import HandrailError, ModelUnavailable, SetupError
from handrail.base.settings import Settings, default_config
from handrail.cli.finding import load_agent, runner_of, stores
from handrail.models import providers
from handrail.tools import calculate
from handrail.tools.mcp import mcp_servers
from handrail.tools.smtp import Server
from handrail.tools.source import ToolSource


def check_settings() -> str:
    mcp_servers()  # reads their file
    config = Settings.load().config or default_config()
    return str(config) if config.exists() else f"Variables and defaults. A file would be {config}."


def check_store(agent: str | None) -> str:
    store = stores(agent)[0]
    with store.leases.hold(f"doctor {os.getpid()}"):  # which writes to it
        return f"{store.database.location}, with {len(store.approvals.pending())} waiting."


def check_workspace() -> str:
    workspace = Settings.load().workspace
    if workspace and not workspace.is_dir():
        raise SetupError(f"{workspace} is not a folder. Create it, or set HANDRAIL_WORKSPACE.")
    return str(workspace or "None, so there are no file tools. Work in a folder, or set HANDRAIL_WORKSPACE.")


def check_mail() -> str:
    if not (url := Settings.load().smtp_url):
        return "No server, so mail is saved as a draft. Set HANDRAIL_SMTP_URL to send it."
    server = Server.parse(url.get_secret_value())
    server.check()
    return f"{server} answers{', and accepts the login' if server.user else ''}."


def server_checks(agent: str | None) -> list[Callable[[], str]]:
    """One for each MCP server. They start side by side."""
    try:
        servers = load_agent(agent).sources if agent else mcp_servers()
    except HandrailError:  # another check has said so
        return []
    for server in servers:
        server.start()
    return [partial(_check_server, server) for server in servers]


def _check_server(server: ToolSource) -> str:
    tools = server.tools()
    if server.problem or server.notes:
        raise SetupError(server.problem or " ".join(server.notes))
    asking = sum(tool.risk != "read" for tool in tools)
    return f"{server.name} answers. Tools: {len(tools)}, of which {asking} ask first."


def check_model(model: str | None, spec: str | None) -> str:
    client = runner_of(load_agent(spec)).kit.model if spec and not model else None
    chosen = (client.model if client else model or Settings.load().model) or providers.default_model()
    if isinstance(chosen, str) and providers.needs_download(chosen):
        return f"{chosen} was not tried: it is downloaded on first use."
    agent = Agent(chosen, [calculate], store=":memory:", max_steps=1)
    run, name = agent.run("Use the tool to work out 1234 * 5678."), runner_of(agent).kit.model.name
    if run.status == "failed":
        raise ModelUnavailable(run.error)
    if not any(call.status == "done" for call in run.calls):
        raise ModelUnavailable(f"{name} answers, but did not call a tool. Choose a model that is trained for tools.")
    return f"{name} answers and calls tools."
