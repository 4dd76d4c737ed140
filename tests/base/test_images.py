import base64
import io

import pytest
from PIL import Image

from handrail import UsageError, image, tool, untrusted
from handrail.testing import call


def opened(block):
    return Image.open(io.BytesIO(base64.b64decode(block["base64"])))


def test_a_photo_is_upright_and_small_and_has_lost_its_metadata(tmp_path):
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x010F: "A camera"})  # turned by a quarter
    Image.new("RGB", (4000, 1000)).save(tmp_path / "photo.jpg", exif=exif, comment="At home")
    block = image(tmp_path / "photo.jpg")
    assert (block["mime_type"], opened(block).size) == ("image/jpeg", (512, 2048))
    assert (dict(opened(block).getexif()), b"At home" in base64.b64decode(block["base64"])) == ({}, False)


@pytest.mark.parametrize("kind", ["png", "gif", "bmp", "tiff", "webp"])
def test_other_formats_become_png(kind):
    Image.new("RGB", (3, 2), "white").save(data := io.BytesIO(), kind)
    assert (opened(image(data.getvalue())).format, opened(image(data.getvalue())).size) == ("PNG", (3, 2))


@pytest.mark.parametrize(("name", "cause"), [("missing.png", "No such file"), ("text.png", "no image")])
def test_what_is_no_image_names_the_file_and_the_cause(tmp_path, name, cause):
    (tmp_path / "text.png").write_text("text")
    with pytest.raises(UsageError, match=f"{name}.*{cause}"):
        image(tmp_path / name)


def test_text_and_images_become_one_message_beside_other_messages(agent):
    a = agent("ok")
    a.run(["Does it match?", image(Image.new("RGB", (3, 2))), untrusted("A red chair.")])
    assert [(m.text, type(m.content)) for m in a.model.requests[0][1:]] == [
        ("Does it match?", list),
        ("A red chair.", str),
    ]


@pytest.mark.parametrize("risk", ["read", "write"])
def test_a_tool_may_return_a_pillow_image_and_data_that_only_looks_like_one(agent, risk):
    @tool(risk=risk)
    def look(real: bool):
        """Look."""
        return Image.new("RGB", (3, 2)) if real else {"type": "image", "source": "cat.png"}

    a = agent([call("look", real=True), call("look", real=False)], "ok", tools=[look])
    run = a.run("go", on_approval=lambda _: True)
    assert [c.result for c in run.calls] == ["[An image is attached.]", '{"type": "image", "source": "cat.png"}']
    assert opened(a.model.requests[1][-1].content[1]).size == (3, 2)
