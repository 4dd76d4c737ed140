"""Finds a model's files: in a folder, in the Hugging Face cache, or on the hub."""

import errno
import json
import logging
import re
import shutil
import sys
import warnings
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from handrail.base.errors import ModelUnavailable
from handrail.models.local import registry, resources
from handrail.models.local.launch import Refused, launch

log = logging.getLogger("handrail")
# The hub's client says this on import in a notebook without widgets. Its bar works all the same, as text.
warnings.filterwarnings("ignore", message="IProgress not found")

_REQUIRED = ("config.json", "tokenizer.json", "tokenizer_config.json")
_OPTIONAL = ("generation_config.json", "chat_template.jinja", "model.safetensors.index.json")
_WEIGHTS = re.compile(r"model(-\d+-of-\d+)?\.safetensors")
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_UNSUPPORTED = re.compile(r"Unsupported .* model class `(.+?)`")
_EXAMPLE = "local:HuggingFaceTB/SmolLM2-1.7B-Instruct"


def find(model: str) -> Path:
    """The folder with the model's files. Only a model that is not cached costs a request."""
    folder = Path(model).expanduser()
    if folder.is_dir():
        if missing := _missing(folder):
            raise ModelUnavailable(
                f"The folder {folder} has no {missing}. Name a folder with a chat model in safetensors form."
            )
        return folder.resolve()
    if not _HUB_NAME.fullmatch(model):
        raise ModelUnavailable(f"There is no folder {folder}. Name one, or a hub model as in {_EXAMPLE}.")
    return _cached(model) or _download(model)


def needs_download(model: str) -> bool:
    return not Path(model).expanduser().is_dir() and bool(_HUB_NAME.fullmatch(model)) and not _cached(model)


def context_length(model: str) -> int | None:
    """None until the model has been downloaded."""
    with suppress(ModelUnavailable, OSError, ValueError, KeyError, TypeError):  # loading it will say what is wrong
        if not needs_download(model):
            return int(json.loads((find(model) / "config.json").read_bytes())["max_position_embeddings"])
    return None


def files(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.safetensors"))


def size(folder: Path) -> int:
    return sum(file.stat().st_size for file in files(folder))


def _missing(folder: Path) -> str | None:
    if not files(folder):
        return "weights (*.safetensors)"
    index = folder / "model.safetensors.index.json"
    shards = json.loads(index.read_bytes())["weight_map"].values() if index.exists() else ()
    return next((name for name in (*_REQUIRED, *shards) if not (folder / name).exists()), None)


def _cached(model: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(model, "config.json")
    return Path(config).parent if isinstance(config, str) and not _missing(Path(config).parent) else None


def _download(model: str) -> Path:
    from huggingface_hub import constants, errors

    cache = Path(constants.HF_HUB_CACHE)
    try:
        return _fetch(model, cache)
    except ModelUnavailable:
        raise
    except errors.GatedRepoError as error:
        raise ModelUnavailable(
            f"{model} is gated. Accept its terms on the Hugging Face hub, and set HF_TOKEN."
        ) from error
    except Exception as error:  # the hub's client raises its own errors, its HTTP library's and the system's
        if getattr(getattr(error, "response", None), "status_code", None) in (401, 403, 404):
            advice = f"There is no folder or hub model {model}. Check the name; a private model needs HF_TOKEN."
        elif isinstance(error, errors.OfflineModeIsEnabled):
            advice = f"{model} is not downloaded yet. Unset HF_HUB_OFFLINE, or name a folder: local:FOLDER."
        elif getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or "No space left" in str(error):
            advice = f"The disk is full at {cache}. Free some space, or set HF_HOME to a folder on another disk."
        elif isinstance(error, PermissionError) or getattr(error, "errno", None) in (errno.EROFS, errno.ENOTDIR):
            advice = f"{model} cannot be saved in {cache}. Set HF_HOME to a folder that you can write to."
        else:
            advice = (
                f"The download of {model} failed ({type(error).__name__}). "
                "Check the connection and try again, or name a folder: local:FOLDER."
            )
        raise ModelUnavailable(advice) from error


def _fetch(model: str, cache: Path) -> Path:
    from huggingface_hub import HfApi, RepoFile, constants, hf_hub_download, try_to_load_from_cache

    constants.HF_HUB_DISABLE_TELEMETRY = True  # or the client reports the software around it
    listed = HfApi().list_repo_tree(model)
    sizes = {entry.path: entry.size for entry in listed if isinstance(entry, RepoFile)}
    weights = [name for name in sizes if _WEIGHTS.fullmatch(name)]
    if not weights or not sizes.keys() >= set(_REQUIRED):
        raise ModelUnavailable(f"{model} is no chat model in safetensors form. Name one, as in {_EXAMPLE}.")
    resources.check_memory(model, sum(sizes[name] for name in weights), registry.idle_memory())

    # The weights come last, so that a folder which has them all is complete.
    wanted = [name for name in (*_REQUIRED, *_OPTIONAL, *weights) if name in sizes]
    needed = sum(sizes[name] for name in wanted if not isinstance(try_to_load_from_cache(model, name), str))
    if (free := resources.free_disk(cache)) < needed:
        raise ModelUnavailable(
            f"{model} needs {resources.gigabytes(needed)} of disk at {cache}, and {resources.gigabytes(free)} are "
            "free. Free some space, or set HF_HOME to a folder on another disk."
        )
    _check_architecture(model, Path(hf_hub_download(model, "config.json", tqdm_class=_bar(shown=False))))
    log.info("Downloading %s (%s), once.", model, resources.gigabytes(needed))
    # One by one: `snapshot_download` uses a pool of threads, which would hold up the exit after Ctrl-C.
    paths = [hf_hub_download(model, name, tqdm_class=_bar(shown=name in weights)) for name in wanted]
    return Path(paths[0]).parent


def _check_architecture(model: str, config: Path) -> None:
    """Have the engine load the configuration beside empty files. It checks the architecture before it reads them."""
    with TemporaryDirectory() as scratch:
        shutil.copyfile(config, Path(scratch, config.name))
        for name in ("tokenizer.json", "model.safetensors"):
            Path(scratch, name).touch()
        try:
            launch(model, Path(scratch), serve=False)
        except Refused as error:
            if unsupported := _UNSUPPORTED.search(str(error)):
                raise ModelUnavailable(
                    f"The embedded engine cannot load {model}, whose architecture is {unsupported[1]}. "
                    "Run it on Ollama or llama.cpp, or name another model."
                ) from None


def _bar(*, shown: bool) -> Any:
    """The hub's own bar shows only at a terminal. Elsewhere minutes of silence would look like a hang."""
    from huggingface_hub.utils.tqdm import tqdm

    class Bar(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            pause = 0.1 if sys.stderr and sys.stderr.isatty() else 5
            super().__init__(*args, **options | {"disable": not shown, "mininterval": pause})  # type: ignore[no-untyped-call]

    return Bar
