"""Saves the results of an unfinished run, so that it can be resumed.

Each result is one file, named by a hash of all that it depends on. So a kill cannot tear one, two runs
need no lock, and nothing is found for a case, tool, prompt or model that has changed.
"""

import hashlib
import json
import logging
import os
import sys
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from handrail.agent import Agent
from handrail.base.settings import data_folder
from handrail.evaluation.case import Case
from handrail.evaluation.results import Result
from handrail.models import providers
from handrail.models.failures import SERVERS
from handrail.tools.builtin.files import saving

MAX_AGE_SECONDS = 7 * 24 * 3600
_RESULT = TypeAdapter(Result)
_IGNORED_OPTIONS = ("tools", "store", "allow", "name", "on_event", "on_approval", "expire_after")


class SavedResults:
    def __init__(self) -> None:
        self._folder = data_folder() / "eval"
        self._warned = False
        with suppress(OSError):
            for path in self._folder.iterdir():
                if path.stat().st_mtime < time.time() - MAX_AGE_SECONDS:
                    path.unlink()

    def find(self, key: str) -> Result | None:
        try:
            return replace(_RESULT.validate_json((self._folder / f"{key}.json").read_bytes()), resumed=True)
        except OSError, ValidationError:
            return None

    def was_tried(self, key: str) -> bool:
        return os.path.exists(self._folder / f"{key}.json")  # noqa: PTH110 (Path.exists can raise)

    def save(self, key: str, result: Result) -> None:
        """Save a result. For one with an error, save an empty file that records the attempt."""
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            saving.replace(self._folder / f"{key}.json", b"" if result.error else _RESULT.dump_json(result), None)
        except OSError as error:
            if not self._warned:
                message = "Results cannot be saved in %s (%s), so this run could not be resumed."
                logging.getLogger("handrail").warning(message, self._folder, error.strerror)
            self._warned = True

    def delete(self, keys: Iterable[str]) -> None:
        for key in keys:
            with suppress(OSError):
                (self._folder / f"{key}.json").unlink()


def result_keys(cases: Iterable[Case], agent: Agent, label: str) -> list[str]:
    """Return a cache key for each case. It leaves out the id, which changes when a line is added above."""
    options = {name: value for name, value in vars(agent._options).items() if name not in _IGNORED_OPTIONS}
    setup = _hash([version("handrail"), label, options, _model_fingerprint(options["model"])])
    if callable(options["prompt"]):  # what it will return cannot be known, so no saved result stands for it
        setup = _hash([setup, time.time()])
    sources: dict[str, str] = {}
    seen: dict[str, int] = {}
    keys = []
    for case in cases:
        modules = sorted({tool.source.partition(":")[0] for tool in case.declared.values()})
        sources |= {module: _source_hash(module) for module in modules if module not in sources}
        key = _hash(
            [
                setup,
                replace(case, id="", group=None),
                [sources[module] for module in modules],
                case.job and case.job.module_name,
            ]
        )
        seen[key] = seen.get(key, 0) + 1  # a case may be repeated, to see how steady a model is
        keys.append(f"{key}-{seen[key]}")
    return keys


def _model_fingerprint(model: object) -> object:
    """Return what identifies the model behind a name: its server, its files, or Ollama's record of it."""
    if not isinstance(model, str):
        return None
    provider, name = providers.split(model)
    found: list[object] = [os.environ.get(SERVERS.get(provider, ""))]
    if provider == "local" and name and Path(name).is_dir():
        found += [(path.name, path.stat().st_mtime_ns) for path in sorted(Path(name).iterdir()) if path.is_file()]
    if provider == "ollama":  # `ollama pull` and `ollama create` put another model under the same name
        import ollama

        with suppress(Exception), ollama.Client(timeout=10) as client:  # the run itself reports an outage
            about = client.show(name)
            found += [str(about.modified_at), about.template, sorted((about.parameters or "").splitlines())]
    return found


def _source_hash(module: str) -> str:
    """A tool's validators are no part of its definition, so the file that declares it counts too."""
    try:
        return hashlib.sha256(Path(getattr(sys.modules.get(module), "__file__", None) or "").read_bytes()).hexdigest()
    except OSError:
        return ""


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(_to_json(value)).encode()).hexdigest()[:32]


def _to_json(value: object) -> Any:
    """Reduce a value to JSON. An object that is not data, such as an HTTP client, becomes its class name."""
    if isinstance(value, BaseModel):
        return [type(value).__qualname__, _to_json(dict(value))]
    if is_dataclass(value) and not isinstance(value, type):
        return [_to_json(getattr(value, each.name)) for each in fields(value) if each.compare]
    if isinstance(value, Mapping):
        return [[str(key), _to_json(item)] for key, item in value.items()]
    if isinstance(value, list | tuple):
        return list(map(_to_json, value))
    return value if isinstance(value, str | int | float | None) else type(value).__qualname__
