"""Gives each user of a server with authentication a folder of their own inside the workspace."""

import hashlib
import re
from pathlib import Path

from handrail.base.settings import Settings

USERS_FOLDER = ".handrail-users"
"""Holds the users' folders. No tool can enter it from the workspace, even after that is shared again."""
_separate = False
_shared: frozenset[Path] = frozenset()


def separate_users(*, shared: frozenset[Path]) -> None:
    """From now on, in this process, only the workspaces in `shared` are common to all users."""
    global _separate, _shared
    _separate, _shared = True, shared


def user_folder(workspace: Path, user: str) -> Path:
    """Return a user's own folder inside a server's workspace.

    A hash in its name keeps users apart where a file system ignores case or Unicode form.
    """
    digest = hashlib.sha256(user.encode("utf-8", "surrogatepass")).hexdigest()[:32]
    prefix = re.sub(r"[^a-z0-9]", "_", user.lower())[:40]
    return workspace / USERS_FOLDER / f"{prefix}-{digest}"


def settings_for(user: str | None, settings: Settings | None) -> Settings | None:
    """Return the settings for this user's run. If users are separated, a run without a user has no workspace."""
    if not (_separate and settings and (workspace := settings.workspace)):
        return settings
    # A tool may hand its settings, which are already the user's, to an agent of its own.
    if workspace in _shared or workspace.parent.name == USERS_FOLDER:
        return settings
    return settings.model_copy(update={"workspace": None if user is None else user_folder(workspace, user)})


def create_user_folder(workspace: Path) -> None:
    """Create a user's folder on first use. A missing workspace around it stays missing, to be reported."""
    if workspace.parent.name == USERS_FOLDER and workspace.parent.parent.is_dir():
        workspace.parent.mkdir(mode=0o700, exist_ok=True)
        workspace.mkdir(mode=0o700, exist_ok=True)
