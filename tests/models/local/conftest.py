import json
import os
from pathlib import Path

import pytest

from handrail.models.local import registry

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}<|im_start|>assistant\n\n"
)


@pytest.fixture
def folder(tmp_path):
    """A model's files, with weights that no engine can load."""
    folder = tmp_path / "model"
    folder.mkdir()
    marks = [{"id": id, "content": mark, "special": True} for id, mark in enumerate(["<|im_start|>", "<|im_end|>"])]
    (folder / "tokenizer.json").write_text(json.dumps({"added_tokens": marks}))
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": CHATML}))
    (folder / "config.json").write_text('{"architectures": ["LlamaForCausalLM"]}')
    (folder / "model.safetensors").write_bytes(b"weights")
    return folder


@pytest.fixture
def logged(folder, tmp_path, monkeypatch):
    """Workers run a stand-in for mistral.rs. Returns a function that lists what it has logged of one kind."""
    monkeypatch.syspath_prepend(stand_ins := Path(__file__).parents[2] / "support" / "stand_ins")
    monkeypatch.setenv("PYTHONPATH", str(stand_ins), prepend=os.pathsep)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (folder / "log").touch()
    yield lambda kind: [e for e in map(json.loads, (folder / "log").read_text().splitlines()) if e["event"] == kind]
    for worker in registry.running():
        registry.stop(worker)
