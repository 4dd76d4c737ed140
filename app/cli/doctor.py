"""`handrail doctor`: tries each part of the set-up, and names the fix for what fails."""

from collections.abc import Callable
from functools import partial

from handrail.base.errors import HandrailError, ToolError
from handrail.base.secrets import describe
from handrail.cli.options import EXIT, command, json_option, model_option
from handrail.cli.terminal import out, print_json


@command
@model_option
@json_option
def doctor(model: str | None, agent: str | None, as_json: bool) -> int:
    """Try the settings, store, workspace, mail server, MCP servers and model."""
    from handrail.cli import checks

    parts: dict[str, Callable[[], str]] = {
        "settings": checks.check_settings,
        "store": partial(checks.check_store, agent),
        "workspace": checks.check_workspace,
        "mail": checks.check_mail,
        "model": partial(checks.check_model, model, agent),
    }
    rows = []
    for name, check in [*parts.items(), *(("mcp", check) for check in checks.server_checks(agent))]:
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
