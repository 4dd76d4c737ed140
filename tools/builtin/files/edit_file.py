import os
from dataclasses import dataclass

from handrail.base.decoding import byte_order_mark, decode
from handrail.base.errors import ToolError
from handrail.base.settings import Settings
from handrail.tools.builtin.files import saving
from handrail.tools.builtin.files.diff import diff
from handrail.tools.builtin.files.replacement import replace_once, with_unix_newlines
from handrail.tools.builtin.files.workspace import Place, locate, needs_workspace, translate_os_errors
from handrail.tools.definition.decorator import tool
from handrail.tools.definition.tool import Effect

MAX_BYTES = 20_000_000


@dataclass(frozen=True)
class _Edit:
    before: str
    after: str
    data: bytes


def _effect(path: str, old: str, new: str, settings: Settings) -> Effect:
    with translate_os_errors("edit", path):
        place, _ = _validate(path, settings)
        basis = place.fingerprint()
        try:
            edit = _edit(place, old, new)
            change = diff(with_unix_newlines(edit.before), with_unix_newlines(edit.after))
        except ToolError as error:
            if not place.guarded:
                raise
            # Whether `old` is found tells what a guarded file holds, so the model learns it only after a yes.
            change = f"Nothing will change, and the model is told: {error}"
        return Effect(
            f"Edit {place.path}\n{change}",
            risk="destructive" if place.guarded else None,
            reason=place.reason_to_replace,
            basis=basis,
            repeatable=not place.guarded,
        )


@tool(risk="write", targets=["path"], neutral=True, needs=needs_workspace, effect=_effect)
def edit_file(path: str, old: str, new: str, *, settings: Settings) -> str:
    """Change part of a text file, or add to its end.

    Args:
        path: The relative path, exactly as the user wrote it.
        old: The exact text to replace. Empty to add at the end.
    """
    with translate_os_errors("edit", path):
        place, status = _validate(path, settings)
        saving.replace(place.path, _edit(place, old, new).data, status)
    return f"Changed {place.name}." if old else f"Added to the end of {place.name}."


def _validate(path: str, settings: Settings) -> tuple[Place, os.stat_result]:
    place = locate(path, settings)
    if place.status() is None:
        raise ToolError(f"There is no file {place.name}. Use list_files to see the names, or write_file to create it.")
    status = place.regular_file()
    if saving.is_read_only(place.path, status):
        raise ToolError(f"{place.name} is read-only.")
    if status.st_size > MAX_BYTES:
        raise ToolError(f"{place.name} is larger than {MAX_BYTES // 10**6} MB, the most that can be edited.")
    return place, status


def _edit(place: Place, old: str, new: str) -> _Edit:
    data = place.path.read_bytes()
    if (decoded := decode(data)) is None:
        raise ToolError(f"{place.name} is not plain text, so it cannot be edited.")
    (text, encoding), mark = decoded, byte_order_mark(data)[0]
    if mark + text.encode(encoding, "replace") != data:
        raise ToolError(f"{place.name} has bytes that are not valid {encoding}, which an edit would destroy.")
    changed = replace_once(text, old, new, place.name)
    try:
        return _Edit(text, changed, mark + changed.encode(encoding))
    except UnicodeEncodeError as error:
        raise ToolError(f"{place.name} is saved as {encoding}, which has no {error.object[error.start]!r}.") from None
