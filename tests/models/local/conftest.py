import json

import pytest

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
