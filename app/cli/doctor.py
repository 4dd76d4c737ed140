"""`handrail doctor`: tries each part of the set-up, and names the fix for what fails."""

import os
from collections.abc import Callable
from functools import partial

from handrail.base.errors import HandrailError, ModelUnavailable, SetupError, ToolError
from handrail.base.secrets import describe
from handrail.base.settings import Settings, default_config
from handrail.cli.options import EXIT, command, json_option, model_option
from handrail.cli.terminal import out, print_json


@command
@model_option
@json_option
def doctor(model: str | None, agent: str | None, as_json: bool) -> int:
    """Try the settings, store, workspace, mail server and model."""
    checks: dict[str, Callable[[], str]] = {
        "settings": _settings,
        "store": partial(_store, agent),
        "workspace": _workspace,
        "mail": _mail,
        "model": partial(_model, model, agent),
    }
    rows = []
    for name, check in checks.items():
        try:
            ok, detail = True, check()
        except Exception as error:
            ok, detail = False, str(error) if isinstance(error, HandrailError | ToolError) else describe(error)
        rows.append({"check": name, "ok": ok, "detail": detail})
        if not as_json:
            out(f"{'ok' if ok else 'FAIL':<5}{name:<10} {detail}", None if ok else "red")
        if name == "settings" and not ok:  # every other check would fail for the same reason
            break
    if as_json:
        print_json(rows)
    return EXIT["done" if all(row["ok"] for row in rows) else "failed"]


def _settings() -> str:
    config = Settings.load().config or default_config()
    return str(config) if config.exists() else f"Variables and defaults. A file would be {config}."


def _store(agent: str | None) -> str:
    from handrail.cli.finding import stores

    store = stores(agent)[0]
    with store.leases.hold(f"doctor {os.getpid()}"):  # which writes to it
        return f"{store.database.location}, with {len(store.approvals.pending())} waiting."


def _workspace() -> str:
    workspace = Settings.load().workspace
    if workspace and not workspace.is_dir():
        raise SetupError(f"{workspace} is not a folder. Create it, or set HANDRAIL_WORKSPACE.")
    return str(workspace or "None, so there are no file tools. Work in a folder, or set HANDRAIL_WORKSPACE.")


def _mail() -> str:
    from handrail.tools.smtp import Server

    if not (url := Settings.load().smtp_url):
        return "No server, so mail is saved as a draft. Set HANDRAIL_SMTP_URL to send it."
    server = Server.parse(url.get_secret_value())
    server.check()
    return f"{server} answers{', and accepts the login' if server.user else ''}."


def _model(model: str | None, spec: str | None) -> str:
    from handrail.agent import Agent
    from handrail.cli.finding import load_agent, runner_of
    from handrail.models import providers
    from handrail.tools import calculate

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
