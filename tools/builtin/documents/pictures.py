"""Opens a picture of the workspace."""

from typing import TYPE_CHECKING, BinaryIO

from handrail.base.errors import ToolError

if TYPE_CHECKING:
    from PIL.Image import Image

FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "GIF", "BMP", "TIFF")
"""Not all that Pillow reads: for EPS it would start Ghostscript."""
MAX_PIXELS = 150_000_000


def open_picture(file: BinaryIO, name: str) -> "Image | None":
    """Decode a picture to 8 bits a channel, without applying its EXIF rotation. Return None for other files."""
    from PIL import Image, UnidentifiedImageError

    too_large = ToolError(f"{name} has more than {MAX_PIXELS // 10**6} megapixels. Ask for a smaller copy.")
    file.seek(0)
    if file.read(12)[4:] in (b"ftypheic", b"ftypheix", b"ftypmif1"):
        raise ToolError(f"{name} is a HEIC photo, which cannot be read. Ask for a copy saved as JPEG.")
    try:
        picture = Image.open(file, formats=FORMATS)
        if picture.width * picture.height > MAX_PIXELS:
            raise too_large
        picture.load()
    except UnidentifiedImageError:
        return None
    except Image.DecompressionBombError:
        raise too_large from None
    except OSError, ValueError, SyntaxError:
        raise ToolError(f"{name} is a damaged or incomplete picture. Ask for another copy.") from None
    # Converted directly, all but the darkest of 16 bits would come out white.
    return picture.convert("I").point(lambda shade: shade / 257).convert("L") if "16" in picture.mode else picture
