"""What a thread remembers, so that a later command rebuilds the same agent in the same folder."""

import os
from typing import TypedDict, cast

from handrail.base.errors import UsageError
from handrail.base.settings import Settings
from handrail.store.threads import Thread


class ThreadSetup(TypedDict, total=False):
    agent: str | None
    model: str | None
    context_window: int | None
    allow: list[str]
    folder: str
    workspace: str | None
    mcp_config: str | None
    config: str | None


def setup_of(id: str, thread: Thread | None) -> ThreadSetup:
    if not (thread and thread.setup):
        raise UsageError(f"Thread {id} was started from Python. Name its agent with -a module:name.")
    return cast(ThreadSetup, thread.setup)


def restore_environment(setup: ThreadSetup) -> None:
    """Restore the thread's folder and settings, so that its paths mean what the preview showed."""
    settings = Settings.load()
    os.environ["HANDRAIL_STORE"] = settings.store
    os.environ["HANDRAIL_WORKSPACE"] = setup["workspace"] or ""
    os.environ["HANDRAIL_CONFIG"] = str(settings.config or setup["config"] or "")
    if (mcp_config := setup.get("mcp_config")) and not Settings.load().mcp_config:
        os.environ["HANDRAIL_MCP_CONFIG"] = mcp_config
    try:
        os.chdir(setup["folder"])
    except OSError as error:
        if setup["agent"] or not setup["workspace"]:
            raise UsageError(
                f"The thread was started in {setup['folder']}: {error.strerror}. "
                "Restore that folder, or name the agent with -a from its new place."
            ) from None
