import os

from handrail.base.decoding import byte_order_mark, decode
from handrail.base.errors import ToolError
from handrail.base.secrets import MASK, hide_known
from handrail.base.settings import Settings
from handrail.tools.builtin.files import saving
from handrail.tools.builtin.files.diff import diff
from handrail.tools.builtin.files.workspace import Place, locate, needs_workspace, translate_os_errors
from handrail.tools.definition.decorator import tool
from handrail.tools.definition.tool import Effect

MAX_BYTES = 2_000_000
"""Of new content, and of old content that a preview shows."""


def _effect(path: str, content: str, settings: Settings) -> Effect:
    with translate_os_errors("write", path):
        place, _, old = _validate(path, content, settings)
        return Effect(
            _overwrite_preview(place, old.st_size, content) if old else _create_preview(place, content),
            risk="destructive" if old or place.guarded else None,
            reason=place.reason_to_replace,
            basis=place.fingerprint(),
            repeatable=False,
        )


@tool(risk="write", targets=["path"], neutral=True, needs=needs_workspace, effect=_effect)
def write_file(path: str, content: str, *, settings: Settings) -> str:
    """Save text in a named file, new or existing.

    Args:
        path: The relative path, exactly as the user wrote it.
    """
    with translate_os_errors("write", path):
        place, data, old = _validate(path, content, settings)
        saving.replace(place.path, data, old)
    return f"{'Overwrote' if old else 'Created'} {place.name} ({len(data)} bytes)."


def _validate(path: str, content: str, settings: Settings) -> tuple[Place, bytes, os.stat_result | None]:
    place = locate(path, settings)
    if path.endswith(("/", os.sep)):
        raise ToolError(f"{path} names a folder. Add a file name; missing folders are created.")
    old = place.regular_file() if place.status() else None
    if old and saving.is_read_only(place.path, old):
        raise ToolError(f"{place.name} is read-only. Write to another path.")
    try:
        data = content.encode()
    except UnicodeEncodeError:
        raise ToolError("The content holds half of a Unicode character. Write the character itself.") from None
    if len(data) > MAX_BYTES:
        raise ToolError(f"The content is larger than {MAX_BYTES} bytes. Split it over several files.")
    if old and MASK in content and old.st_size <= MAX_BYTES:
        before = decode(place.path.read_bytes())
        if before and hide_known(before.text) != before.text:
            raise ToolError(
                f"{place.name} holds a secret, which you saw as {MASK} and would destroy. Leave it to the user."
            )
    return place, data, old


def _create_preview(place: Place, content: str) -> str:
    return f"Create {place.path}\n{diff('', content) or 'The file will be empty.'}"


def _overwrite_preview(place: Place, size: int, content: str) -> str:
    lines = [f"Overwrite {place.path}"]
    data = place.path.read_bytes() if size <= MAX_BYTES else None
    if data is None or (old := decode(data)) is None:
        lines += [f"All {size} bytes in it are lost (binary, or too large to show).", diff("", content)]
    elif data == content.encode():
        lines.append("The content stays the same.")
    else:
        if old.encoding != "utf-8":
            lines.append(f"The encoding changes from {old.encoding} to utf-8.")
        elif byte_order_mark(data)[0] and not content.startswith("\ufeff"):
            lines.append("The byte order mark is removed.")
        before, after = _line_ends(old.text), _line_ends(content)
        if before and after and before != after:
            lines.append(f"Line ends change from {before} to {after}.")
        lines.append(diff(old.text, content))
    return "\n".join(filter(None, lines))


def _line_ends(text: str) -> str:
    both = text.count("\r\n")
    counts = {"CRLF": both, "LF": text.count("\n") - both, "CR": text.count("\r") - both}
    return " and ".join(kind for kind, count in counts.items() if count)
