"""Prepares a model for a reply: finds or downloads its files, and reads its chat template."""

import threading
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass

from handrail.base.forks import Lock
from handrail.base.schema.walk import Schema
from handrail.models.local import weights
from handrail.models.local.engine import Engine, loading_errors, unless_abandoned
from handrail.models.local.template import ChatTemplate
from handrail.models.steering.engine import Pieces, Turn


@dataclass(frozen=True)
class Loaded:
    engine: Engine
    template: ChatTemplate

    def generate(
        self, turns: Sequence[Turn], schema: Schema | None, max_tokens: int, abandoned: threading.Event
    ) -> Pieces:
        return self.engine.generate(self.template.render(turns), schema, max_tokens, abandoned)


_templates: dict[str, ChatTemplate] = {}
_downloading = Lock()


def load(model: str, abandoned: threading.Event) -> Loaded:
    return unless_abandoned(lambda: _load(model), abandoned)


def _load(model: str) -> Loaded:
    with loading_errors(model):
        with _downloading if weights.needs_download(model) else nullcontext():
            folder = weights.find(model)
        engine = Engine(model, folder)
        if engine.identity not in _templates:
            _templates[engine.identity] = ChatTemplate.read(folder)
        return Loaded(engine, _templates[engine.identity])
