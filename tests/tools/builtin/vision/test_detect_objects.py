import shutil
from importlib.metadata import distribution

import pytest
from PIL import Image

from handrail.base.errors import SetupError
from handrail.tools import ToolError
from handrail.tools.builtin.vision import detector
from handrail.tools.builtin.vision.detect_objects import detect_objects

TURN_RIGHT = {0x0112: 6}


def found(name, confidence):
    return {"name": name, "class": 0, "confidence": confidence, "box": {"x1": 0, "y1": 0, "x2": 1, "y2": 1}}


def save_turned(picture, path):
    """As a camera that is held upright saves it."""
    exif = Image.Exif()
    exif.update(TURN_RIGHT)
    picture.rotate(90, expand=True).save(path, exif=exif, quality=95)


def test_a_function_of_the_users_own_gets_the_photo_upright_and_is_counted(workspace):
    save_turned(Image.new("L", (40, 20)), workspace / "a.JPG")
    seen, objects = [], [found("cat", 0.5), found("dog", 0.7), found("dog", 0.9)]
    result = detect_objects.using(vision_model=lambda photo: seen.append(photo) or objects)("a.JPG")
    assert "may be higher" in result.pop("note")
    assert result == {"counts": {"dog": 2, "cat": 1}, "objects": objects[::-1]}
    assert (seen[0].size, seen[0].mode) == ((40, 20), "RGB")


def test_what_is_transparent_is_white(workspace):
    Image.new("RGBA", (4, 4)).save(workspace / "a.png")
    detect = detect_objects.using(vision_model=lambda photo: [found(photo.getpixel((0, 0)), 1)])
    assert detect("a.png")["counts"] == {(255, 255, 255): 1}


def test_a_crowd_is_counted_whole_and_listed_in_part(workspace):
    Image.new("RGB", (4, 4)).save(workspace / "a.png")
    result = detect_objects.using(vision_model=lambda photo: [found("person", 1)] * 300)("a.png")
    assert (result["counts"], len(result["objects"])) == ({"person": 300}, 100)
    assert "All 300 are counted" in result["note"]


@pytest.mark.parametrize(
    ("path", "message"),
    [
        (".hidden.png", "is hidden"),
        ("../outside.txt", "outside the workspace"),
        ("absent.png", "no file"),
        ("text.png", "no picture"),
        ("strip.png", "too narrow"),
        ("a.png", "must return a list"),
    ],
)
def test_what_cannot_be_looked_at_says_why(workspace, path, message):
    for name, size in {".hidden.png": (4, 4), "a.png": (4, 4), "strip.png": (900, 1)}.items():
        Image.new("RGB", size).save(workspace / name)
    (workspace / "text.png").write_text("text")
    with pytest.raises(ToolError, match=message):
        detect_objects.using(vision_model=lambda photo: None)(path)


def test_without_the_extra_it_is_off_and_says_so(workspace, monkeypatch):
    monkeypatch.setattr(detector, "LIBRARIES", ["not_installed"])
    with pytest.raises(SetupError, match="extra `vision`"):
        detect_objects.using()


def photo(name):
    """One of the photos that scikit-image ships."""
    return Image.open(distribution("scikit-image").locate_file(f"skimage/data/{name}.png"))


@pytest.mark.vision
def test_the_real_detector_finds_the_same_in_a_turned_photo(workspace):
    photo("coffee").save(workspace / "a.png")
    save_turned(photo("coffee"), workspace / "turned.jpg")
    plain = detect_objects("a.png")
    turned = detect_objects("turned.jpg")
    assert plain["counts"] == turned["counts"] == {"cup": 1, "dining table": 1, "spoon": 1}
    for result in (plain, turned):
        [cup] = [each for each in result["objects"] if each["name"] == "cup"]
        assert list(cup) == ["name", "class", "confidence", "box"]
        assert cup["box"] == pytest.approx({"x1": 172, "y1": 18, "x2": 410, "y2": 290}, abs=20)


@pytest.mark.vision
def test_the_real_detector_counts_and_finds_nothing_on_a_wall(workspace):
    pair = Image.new("RGB", (1482, 500))
    pair.paste(photo("motorcycle_left"))
    pair.paste(photo("motorcycle_right"), (741, 0))
    pair.save(workspace / "pair.png")
    photo("brick").save(workspace / "wall.png")
    assert detect_objects("pair.png")["counts"]["motorcycle"] == 2
    note = "Small, hidden or crowded objects can be missed, so the true counts may be higher."
    assert detect_objects("wall.png") == {"counts": {}, "objects": [], "note": note}


@pytest.mark.vision
def test_a_folder_is_used_only_where_it_is_named(workspace, monkeypatch):
    photo("chelsea").save(workspace / "a.png")
    monkeypatch.chdir(workspace)
    shutil.copytree(detector._folder(detector.DEFAULT), "mine")
    assert detect_objects.using(vision_model="./mine")("a.png")["counts"] == {"cat": 1}
    (workspace / detector.DEFAULT).mkdir(parents=True)
    assert detect_objects("a.png")["counts"] == {"cat": 1}
    with pytest.raises(ToolError, match=r"has no config\.json"):
        detect_objects.using(vision_model=f"./{detector.DEFAULT}")("a.png")
