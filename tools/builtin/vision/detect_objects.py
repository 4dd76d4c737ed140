from collections import Counter
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from handrail.base.errors import ToolError
from handrail.base.settings import Settings
from handrail.tools.builtin.documents.pictures import open_picture
from handrail.tools.builtin.files.workspace import locate, needs_workspace, translate_os_errors
from handrail.tools.builtin.vision import detector
from handrail.tools.definition.decorator import tool

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_LISTED = 100
_MAX_ASPECT_RATIO = 100
_MAY_MISS = "Small, hidden or crowded objects can be missed, so the true counts may be higher."


def _needs(settings: Settings) -> str | None:
    if not callable(settings.vision_model) and not all(map(find_spec, detector.LIBRARIES)):
        return "Install Handrail with the extra `vision`."
    return needs_workspace(settings)


@tool(risk="read", needs=_needs, timeout=300)  # the first call downloads the model
def detect_objects(path: str, *, settings: Settings) -> dict[str, Any]:
    """Find and count the people, animals and things in a photo or picture (.jpg, .png).

    Args:
        path: The photo's relative path, exactly as the user wrote it.
    """
    photo, model = _load_photo(path, settings), settings.vision_model or detector.DEFAULT
    found = model(photo) if callable(model) else detector.detect(photo, model)
    if not isinstance(found, list) or not all(isinstance(each, dict) and "name" in each for each in found):
        raise ToolError("The function in vision_model must return a list like that of Ultralytics' Results.summary().")
    found = sorted(found, key=lambda each: -each.get("confidence", 0))
    result: dict[str, Any] = {"objects": found[:MAX_LISTED], "note": _MAY_MISS}
    if len(found) > MAX_LISTED:
        result["note"] += f" All {len(found)} are counted, and the {MAX_LISTED} surest are listed."
    # The counts come last. A small model answers from what it has just read, and counts a list badly.
    return result | {"counts": dict(Counter(each["name"] for each in found).most_common())}


def _load_photo(path: str, settings: Settings) -> "Image":
    """Load the photo as a viewer shows it: upright, and on white where it is transparent."""
    from PIL import Image, ImageOps

    with translate_os_errors("read", path):
        place = locate(path, settings)
        if place.guarded:
            raise ToolError(f"{path} is hidden, and is not looked at.")
        place.regular_file()
        with place.path.open("rb") as file:
            if (picture := open_picture(file, place.name)) is None:
                raise ToolError(f"{place.name} is no picture. Give a JPEG or PNG file, or use read_file.")
            picture = ImageOps.exif_transpose(picture)
    if max(picture.size) > _MAX_ASPECT_RATIO * min(picture.size):
        raise ToolError(f"{place.name} is too narrow to show objects: {picture.width} by {picture.height} pixels.")
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture.convert("RGB")
