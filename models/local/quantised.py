"""Keeps each model's 8-bit weights in the user's cache folder, so that they are computed once."""

import hashlib
import logging
import shutil
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from handrail.base.errors import ModelUnavailable
from handrail.models.local import resources, weights
from handrail.models.local.launch import Refused, Stalled, launch

log = logging.getLogger("handrail")


def start(model: str, source: Path, identity: str) -> None:
    """Start a worker for the model in `source`. Without a usable cached copy, it is quantised while it loads."""
    cached = user_cache_path("handrail") / "models" / fingerprint(source)
    try:
        if not cached.exists() and _can_write(source, cached):
            try:
                _write(model, source, identity, cached)
            except Stalled:
                # mistral.rs 0.9.5 quantises layers out of order within a budget, which is the free memory above 12 GB,
                # and deadlocks when that is small. With no budget at all, it takes them in order.
                ballast = b"\1" * (weights.size(source) // 3)
                _write(model, source, identity, cached)
                del ballast
        if cached.exists():
            return launch(model, cached, identity=identity, read=sorted(file.name for file in cached.glob("*.uqff")))
    except (OSError, Refused, ModelUnavailable) as error:
        log.debug("The cache at %s is of no use: %s", cached, error)
        if not isinstance(error, ModelUnavailable):  # a worker that was killed says nothing about the files
            shutil.rmtree(cached, ignore_errors=True)
    return launch(model, source, identity=identity)


def fingerprint(source: Path) -> str:
    """Changes with the model's files and with the library that reads them."""
    files = [*weights.files(source), *sorted(source.glob("*.json"))]
    stamps = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return hashlib.sha256(repr((str(source), stamps, version("mistralrs"))).encode()).hexdigest()[:16]


def _can_write(source: Path, cached: Path) -> bool:
    """Whether there is room to write the copy, which takes about twice the memory that running does."""
    size = weights.size(source)
    return resources.free_memory() > 2.5 * size and resources.free_disk(cached) > size


def _write(model: str, source: Path, identity: str, cached: Path) -> None:
    cached.parent.mkdir(parents=True, exist_ok=True)
    partial = cached.with_suffix(".partial")
    with FileLock(cached.with_suffix(".lock")):
        if cached.exists():  # another process was quicker
            return
        log.info("Quantising the model, once.")
        try:
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            launch(model, source, identity=identity, write=partial / "model.uqff", serve=False)
            partial.rename(cached)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
