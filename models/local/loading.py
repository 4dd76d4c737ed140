"""Loads each model once per process, on its first request."""

import logging
import threading
from concurrent.futures import Future, wait
from dataclasses import dataclass

from jinja2 import TemplateError

from handrail.base.background import in_thread
from handrail.base.errors import ModelUnavailable
from handrail.models.local import quantised, room, weights
from handrail.models.local.engine import PATIENCE, Abandoned, Engine, Refused
from handrail.models.local.template import ChatTemplate

log = logging.getLogger("handrail")


@dataclass(frozen=True)
class Loaded:
    engine: Engine
    template: ChatTemplate


_loads: dict[str, Future[Loaded]] = {}
_lock = threading.Lock()


def load(model: str, abandoned: threading.Event) -> Loaded:
    """The load has a thread of its own, so a caller may give up at once while others go on waiting."""
    with _lock:
        future = _loads.get(model)
        if future is None or (future.done() and (future.exception() or _retired(future.result().engine))):
            future = _loads[model] = in_thread(_load, model)
    while not wait([future], PATIENCE).done:
        if abandoned.is_set():
            raise Abandoned
    return future.result()


def _retired(engine: Engine) -> bool:
    if engine.alive and engine.bloated:
        engine.close()
    return not engine.alive


def _load(model: str) -> Loaded:
    try:
        folder = weights.find(model)
        template = ChatTemplate(folder)
        room.check_memory(model, weights.size(folder))
        log.info("Loading %s.", model)
        return Loaded(quantised.start(folder), template)
    except (Refused, TemplateError, OSError, ValueError, KeyError, RuntimeError) as error:
        raise ModelUnavailable(
            f"{model} cannot be loaded ({' '.join(str(error).split())[:200]}). "
            "Download it again, or name a text model that mistral.rs supports."
        ) from error
