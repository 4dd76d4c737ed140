"""A model's own chat template, and the tokens that it treats as structure."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import NoReturn, Self

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from handrail.base.errors import ModelUnavailable
from handrail.models.steering.conversation import merged
from handrail.models.steering.engine import Turn


class ChatTemplate:
    def __init__(self, source: str, marks: Iterable[str], tokens: Mapping[str, str] | None = None) -> None:
        """`source` is Jinja, as Transformers takes it, and `tokens` are its variables such as `bos_token`."""
        # A template is a stranger's code, hence the sandbox. The rest is what Transformers offers templates.
        self._template = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        ).from_string(
            re.sub(r"{%-?\s*(end)?generation\s*-?%}", "", source),
            {**(tokens or {}), "raise_exception": _refuse, "strftime_now": datetime.now().strftime},
        )
        self._marks = re.compile("|".join(re.escape(mark) for mark in marks if len(mark) > 1) or "(?!)")

    @classmethod
    def read(cls, folder: Path) -> Self:
        config = json.loads((folder / "tokenizer_config.json").read_bytes())
        file = folder / "chat_template.jinja"
        source = file.read_text(encoding="utf-8") if file.exists() else config.get("chat_template")
        if isinstance(source, list):
            source = {entry["name"]: entry["template"] for entry in source}.get("default")
        if not source:
            raise ModelUnavailable(f"The model in {folder} has no chat template. Name its Instruct version.")
        tokens = {
            name: value["content"] if isinstance(value, dict) else value
            for name, value in config.items()
            if name.endswith("_token") and value
        }
        added = json.loads((folder / "tokenizer.json").read_bytes()).get("added_tokens", [])
        marks = {token["content"] for token in added if token["special"] or token["content"].startswith("<")}
        return cls(source, marks, tokens)

    def defuse(self, text: str) -> str:
        """Text from outside, made safe for a prompt: `<|im_end|>` becomes `< |im_end|>`, which is only text."""
        text = text.encode(errors="replace").decode()
        return self._marks.sub(lambda mark: f"{mark[0][0]} {self.defuse(mark[0][1:])}", text)

    def render(self, turns: Sequence[Turn]) -> str:
        """The prompt, up to where the model's next turn begins."""
        try:
            return self._render(turns)
        except TemplateError as error:
            if all(turn.role != "system" for turn in turns):
                raise ModelUnavailable(f"The model's chat template failed ({error}). Name another.") from error
            # Some know no system turn, or only as the first.
            return self.render([Turn("user", turn.content) if turn.role == "system" else turn for turn in turns])

    def _render(self, turns: Sequence[Turn]) -> str:
        messages = [{"role": role, "content": self.defuse(content)} for role, content in merged(turns)]
        return self._template.render(messages=messages, add_generation_prompt=True, enable_thinking=False)


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)
