from handrail.base.settings import Settings
from handrail.tools.builtin.files.workspace import Place, locate, needs_workspace, translate_os_errors
from handrail.tools.definition.decorator import tool
from handrail.tools.definition.tool import Effect


def _effect(path: str, settings: Settings) -> Effect:
    with translate_os_errors("delete", path):
        place, what = _validate(path, settings)
        return Effect(f"Delete {place.path} ({what})", reason=place.reason, basis=place.fingerprint(), repeatable=False)


@tool(risk="destructive", neutral=True, needs=needs_workspace, effect=_effect)
def delete_file(path: str, *, settings: Settings) -> str:
    """Delete a file.

    Args:
        path: The relative path, exactly as the user wrote it.
    """
    with translate_os_errors("delete", path):
        place, _ = _validate(path, settings)
        place.path.unlink()
    return f"Deleted {place.name}."


def _validate(path: str, settings: Settings) -> tuple[Place, str]:
    place = locate(path, settings, follow=False)
    if place.path.is_symlink():
        return place, f"only the link; {place.path.readlink()} stays"
    return place, f"{place.regular_file().st_size} bytes, for good"
