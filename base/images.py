"""Images in messages and tool results, as LangChain's standard content blocks."""

import base64
import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from handrail.base.errors import UsageError

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_BYTES = 50_000_000
MAX_SIDE = 2048
"""Pixels. Providers scale a larger image down themselves, or refuse it."""


def image(source: "str | os.PathLike[str] | bytes | Image") -> dict[str, Any]:
    """Return an image for a message or a tool's result, from a path, bytes or a Pillow image of up to 50 MB.

    It is turned upright, scaled to 2,048 pixels and encoded anew, which removes metadata such as a photo's location.
    """
    from PIL import Image, ImageOps, UnidentifiedImageError

    what = str(source) if isinstance(source, str | os.PathLike) else "The image"
    try:
        if isinstance(source, str | os.PathLike):
            with Path(source).expanduser().open("rb") as file:
                source = file.read(MAX_BYTES + 1)
        if isinstance(source, bytes) and len(source) > MAX_BYTES:
            raise ValueError(f"it is larger than {MAX_BYTES // 10**6} MB")
        opened = Image.open(io.BytesIO(source)) if isinstance(source, bytes) else source
        kind = "jpeg" if opened.format in ("JPEG", "MPO") else "png"
        picture = ImageOps.exif_transpose(opened).convert("RGBA" if opened.has_transparency_data else "RGB")
    except UnidentifiedImageError:
        raise UsageError(f"{what} is no image that Pillow reads. Save it as PNG or JPEG.") from None
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise UsageError(f"{what} cannot be read: {getattr(error, 'strerror', None) or error}.") from None
    picture.thumbnail((MAX_SIDE, MAX_SIDE))
    picture.info.clear()
    picture.save(encoded := io.BytesIO(), kind, quality=90)
    return {"type": "image", "base64": base64.b64encode(encoded.getvalue()).decode(), "mime_type": f"image/{kind}"}


def is_image(block: object) -> bool:
    """Whether this is an image block, in LangChain's, OpenAI's or Anthropic's form."""
    if not isinstance(block, dict):
        return False
    # Strictly, since a tool's own data may have a field "type" too.
    if block.get("type") == "image":
        source = block.get("source")
        in_line = {"base64", "mime_type"} <= block.keys() or (isinstance(source, dict) and "type" in source)
        return in_line or "source_type" in block or ("url" in block and block.keys() <= {"type", "url", "mime_type"})
    return block.get("type") == "image_url" and "image_url" in block


def with_images(text: str, images: Sequence[dict[str, Any]]) -> str | list[Any]:
    """Return a message's content with this text and these images."""
    return [{"type": "text", "text": text}, *images] if images else text


def images_in(content: str | list[Any]) -> list[dict[str, Any]]:
    return [] if isinstance(content, str) else [block for block in content if is_image(block)]
