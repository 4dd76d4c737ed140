import base64
import io

import pytest
from PIL import Image

from handrail.base.images import images_in
from handrail.testing import call
from handrail.tools import ToolError, read_file


def shown(block):
    return Image.open(io.BytesIO(base64.b64decode(block["base64"])))


def test_a_photo_reaches_the_model_upright_and_without_its_metadata(workspace, agent):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (40, 20)).save(workspace / "a.JPG", exif=exif)
    driver = agent(call("read_file", path="a.JPG"), "Black.", tools=[read_file])
    driver.run("What is in a.JPG?")
    [block] = [block for message in driver.model.requests[-1] for block in images_in(message.content)]
    assert (shown(block).size, dict(shown(block).getexif())) == ((20, 40), {})


def test_sixteen_bits_keep_their_shade(workspace):
    Image.new("I;16", (8, 8), 100 * 257).save(workspace / "a.png")
    assert shown(read_file("a.png")[1]).getpixel((0, 0)) == (100, 100, 100)


def test_a_picture_that_cannot_be_read_says_why(workspace):
    Image.effect_noise((64, 64), 50).save(whole := io.BytesIO(), "png")
    for data, message in [(whole.getvalue()[:2000], "damaged"), (b"\0\0\0\x18ftypheic\0\0", "HEIC.*JPEG")]:
        (workspace / "a").write_bytes(data)
        with pytest.raises(ToolError, match=message):
            read_file("a")
