"""Runs an object detector of the Hugging Face hub, through transformers."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from handrail.base.errors import ToolError
from handrail.base.forks import Lock
from handrail.base.secrets import describe
from handrail.base.text import clip

if TYPE_CHECKING:
    from PIL.Image import Image

DEFAULT = "facebook/detr-resnet-50"
LIBRARIES = ("transformers", "torch", "torchvision", "timm")
_FILES = ("config.json", "preprocessor_config.json", "model.safetensors")
# These models take a softmax over the classes and score high. Others score each class on its own, and lower.
_THRESHOLDS = {"detr": 0.9, "yolos": 0.9, "table-transformer": 0.9}
_DEFAULT_THRESHOLD = 0.5
_lock = Lock()
log = logging.getLogger("handrail")


def detect(picture: "Image", name: str) -> list[dict[str, Any]]:
    """Detect objects, in the format of Ultralytics' `Results.summary()`. Boxes are in the picture's pixels."""
    with _lock:  # one picture takes all cores, and the model is loaded once
        processor, model = _load(name)
        with import_module("torch").inference_mode():
            outputs = model(**processor(images=picture, return_tensors="pt"))
    threshold = _THRESHOLDS.get(model.config.model_type, _DEFAULT_THRESHOLD)
    [found] = processor.post_process_object_detection(outputs, threshold, [(picture.height, picture.width)])
    return [
        {
            "name": model.config.id2label[label],
            "class": label,
            "confidence": round(score, 3),
            "box": {
                corner: round(float(min(max(value, 0), limit)), 1)
                for corner, value, limit in zip(("x1", "y1", "x2", "y2"), box, picture.size * 2, strict=True)
            },
        }
        for label, score, box in zip(*(found[key].tolist() for key in ("labels", "scores", "boxes")), strict=True)
    ]


@lru_cache(1)
def _load(name: str) -> tuple[Any, Any]:
    folder = _folder(name)
    transformers = import_module("transformers")  # by name, so that the types check without the extra
    options = {"local_files_only": True, "trust_remote_code": False}
    try:
        with _quiet(transformers.logging):
            processor = transformers.AutoImageProcessor.from_pretrained(folder, **options)
            model, report = transformers.AutoModelForObjectDetection.from_pretrained(
                folder, use_safetensors=True, output_loading_info=True, **options
            )
    except Exception as error:
        raise ToolError(f"{name} cannot be loaded as an object detector: {clip(describe(error), 300)}") from error
    if report["missing_keys"]:  # they would be filled with random numbers
        raise ToolError(f"{name} lacks weights that an object detector needs. Set HANDRAIL_VISION_MODEL to another.")
    return processor, model


def check_folder(folder: Path) -> None:
    for missing in (file for file in _FILES if not (folder / file).is_file()):
        raise ToolError(f"The folder {folder} has no {missing}. Set HANDRAIL_VISION_MODEL to a detector's folder.")


def _folder(name: str) -> Path:
    """Return the model's folder, downloading it if needed. transformers would prefer a local folder of that name."""
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    if (folder := Path(name)).is_absolute():
        check_folder(folder)
        return folder
    with suppress(ValueError):  # no hub name
        if all(isinstance(try_to_load_from_cache(name, file), str) for file in _FILES):
            return Path(str(try_to_load_from_cache(name, _FILES[0]))).parent
    log.info("Downloading %s, once.", name)
    constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        paths = [hf_hub_download(name, file) for file in _FILES]
    except Exception as error:  # the hub's client raises its own errors, its HTTP library's and the system's
        raise ToolError(
            f"The detector {name} cannot be downloaded ({type(error).__name__}). Check the connection, or set "
            "HANDRAIL_VISION_MODEL to a hub model with safetensors weights, or to a folder such as ./detector."
        ) from error
    return Path(paths[0]).parent


@contextmanager
def _quiet(logs: Any) -> Iterator[None]:
    """Silence transformers' progress bar and its warnings about unused weights."""
    level, bars = logs.get_verbosity(), logs.is_progress_bar_enabled()
    logs.set_verbosity_error()
    logs.disable_progress_bar()
    try:
        yield
    finally:
        logs.set_verbosity(level)
        if bars:
            logs.enable_progress_bar()
