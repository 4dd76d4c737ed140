"""`handrail doctor`: tries each part of the set-up, and names the fix for what fails."""

from collections.abc import Callable
from typing import Any

from handrail.base.errors import HandrailError, ToolError
from handrail.base.secrets import describe, hide_known
from handrail.cli.display.terminal import out, paragraph, print_json
from handrail.cli.options import EXIT, command, json_option, model_options

_COLOURS = {"ok": None, "off": "dim", "FAIL": "red"}


@command
@model_options
@json_option
def doctor(model: str | None, context_window: int | None, agent: str | None, as_json: bool) -> int:
    """Try each part of the set-up, and name the fix for what fails."""
    from handrail.cli.doctor_checks import checks

    rows = []
    for name, check in checks(model, agent, context_window):
        rows.append(row := {"check": name, **_run_check(check)})
        if not as_json:
            verdict = "off" if row["off"] else "ok" if row["ok"] else "FAIL"
            out(paragraph(row["detail"], f"{verdict:<5}{name:<11}", err=False), _COLOURS[verdict])
        if name in ("settings", "agent") and not row["ok"]:  # every other check would fail for the same reason
            break
    if as_json:
        print_json(rows)
    return EXIT["done" if all(row["ok"] for row in rows) else "failed"]


def _run_check(check: Callable[[], str]) -> dict[str, Any]:
    from handrail.cli.doctor_checks import Skipped

    ok, off = False, False
    try:
        ok, detail = True, check()
    except Skipped as reason:
        ok, off, detail = True, True, str(reason)
    except (HandrailError, ToolError) as error:
        detail = str(error)
    except Exception as error:
        detail = describe(error)
    return {"ok": ok, "off": off, "detail": hide_known(detail)}
