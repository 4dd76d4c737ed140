"""Loads the workspace files that go with an outgoing mail."""

from handrail.base.errors import ToolError
from handrail.base.settings import Settings
from handrail.tools.builtin.files.workspace import locate, needs_workspace, translate_os_errors
from handrail.tools.builtin.mail.message import AttachedFile

MAX_FILES = 100
MAX_TOTAL_BYTES = 50_000_000


def load_attachments(paths: list[str], settings: Settings) -> list[AttachedFile]:
    if paths and (missing := needs_workspace(settings)):
        raise ToolError(f"No file can be attached without a workspace. {missing}")
    if len(paths) > MAX_FILES:
        raise ToolError(f"A mail has at most {MAX_FILES} attachments.")
    files: dict[str, AttachedFile] = {}
    room = MAX_TOTAL_BYTES
    for path in paths:
        with translate_os_errors("attach", path):
            place = locate(path, settings)
            if place.guarded:
                raise ToolError(f"{path} is a hidden file or may hold keys, so it cannot be attached.")
            if place.name in files:
                continue
            place.regular_file()
            with place.path.open("rb") as file:
                data = file.read(room + 1)
        if (room := room - len(data)) < 0:
            raise ToolError(f"With {path}, the attachments have more than {MAX_TOTAL_BYTES // 10**6} MB.")
        files[place.name] = AttachedFile(place.name, data)
    return list(files.values())
