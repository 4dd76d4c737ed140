"""Loads each model once per process, on its first request."""

import logging
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass

from jinja2 import TemplateError

from handrail.base.background import in_thread
from handrail.base.errors import ModelUnavailable
from handrail.base.forks import after_fork
from handrail.base.schema.walk import Schema
from handrail.models.local import quantised, resources, weights
from handrail.models.local.engine import POLL_INTERVAL, Engine, Refused
from handrail.models.local.template import ChatTemplate
from handrail.models.steering.engine import Abandoned, Pieces, Turn

log = logging.getLogger("handrail")


@dataclass(frozen=True)
class Loaded:
    engine: Engine
    template: ChatTemplate

    def generate(
        self, turns: Sequence[Turn], schema: Schema | None, max_tokens: int, abandoned: threading.Event
    ) -> Pieces:
        return self.engine.generate(self.template.render(turns), schema, max_tokens, abandoned)


_loads: dict[str, Future[Loaded]] = {}
_borrowers: Counter[str] = Counter()
_lock = threading.RLock()  # reentrant, since the garbage collector may close a stream, and so leave `borrow`, anywhere


@after_fork
def _forget_models() -> None:
    """Start afresh in a forked child: the workers belong to the parent, and a load in progress would never end."""
    global _lock
    _lock = threading.RLock()
    _loads.clear()
    _borrowers.clear()


@contextmanager
def borrow(model: str, abandoned: threading.Event) -> Iterator[Loaded]:
    """Yield the loaded model. It loads on its own thread, so that one caller can give up while others wait."""
    with _lock:
        future = _loads.get(model)
        if future is None or (future.done() and not _usable(future, idle=not _borrowers[model])):
            future = _loads[model] = in_thread(_load, model)
        _borrowers[model] += 1
    try:
        while not wait([future], POLL_INTERVAL).done:
            if abandoned.is_set():
                raise Abandoned
        yield future.result()
    finally:
        with _lock:
            _borrowers[model] -= 1


def _usable(load: Future[Loaded], idle: bool) -> bool:
    if load.exception():
        return False
    engine = load.result().engine
    if idle and engine.needs_restart:
        engine.close()
    return engine.alive


def _load(model: str) -> Loaded:
    try:
        folder = weights.find(model)
        template = ChatTemplate.read(folder)
        resources.check_memory(model, weights.size(folder))
        log.info("Loading %s.", model)
        return Loaded(quantised.start(folder), template)
    except (Refused, TemplateError, OSError, ValueError, KeyError, RuntimeError) as error:
        raise ModelUnavailable(
            f"{model} cannot be loaded ({' '.join(str(error).split())[:200]}). "
            "Download it again, or name a text model that mistral.rs supports."
        ) from error
