import errno
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import pytest
from huggingface_hub import constants

from handrail.base.errors import ModelUnavailable
from handrail.models.local import resources, weights


class Hub(BaseHTTPRequestHandler):
    """The two routes of the Hugging Face hub that a download needs, for the model `acme/tiny`."""

    def do_GET(self):
        self.server.requests.append((self.path, self.headers["user-agent"]))
        files = self.server.files
        if "/acme/tiny/" not in self.path:
            return self.reply(401, b"{}", {"X-Error-Code": "RepoNotFound"})
        if "/tree/" in self.path:
            listing = [{"type": "file", "path": name, "size": len(data), "oid": "0"} for name, data in files.items()]
            return self.reply(200, json.dumps(listing).encode(), {})
        name = self.path.rpartition("/")[2]
        if name in self.server.broken and self.command == "GET":
            return self.reply(400, b"", {})
        headers = {"X-Repo-Commit": "a" * 40, "ETag": hashlib.sha256(files[name]).hexdigest()}
        return self.reply(200, files[name], headers)

    do_HEAD = do_GET

    def reply(self, status, body, headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def hub(folder, tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files = {file.name: file.read_bytes() for file in folder.iterdir()} | {"model.onnx": b"large"}
        server.requests, server.broken = [], set()
        url = f"http://127.0.0.1:{server.server_port}"
        # What HF_ENDPOINT and HF_HOME set when the library is imported.
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}")
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def failure(model):
    with pytest.raises(ModelUnavailable) as caught:
        weights.find(str(model))
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_only_the_needed_files_are_fetched_and_nothing_is_told_about_the_machine(hub, folder):
    found = weights.find("acme/tiny")
    assert {file.name for file in found.iterdir()} == {file.name for file in folder.iterdir()}
    assert all("/acme/tiny/" in path and "agent/" not in agent for path, agent in hub.requests)


def test_a_cached_model_costs_no_request_and_shows_no_bar(hub, capfd):
    first = weights.find("acme/tiny")
    hub.requests.clear()
    capfd.readouterr()
    assert weights.find("acme/tiny") == first
    assert not hub.requests
    assert capfd.readouterr() == ("", "")


def test_a_failed_download_says_so_and_is_finished_next_time(hub):
    hub.broken.add("model.safetensors")
    assert "try again" in failure("acme/tiny")
    hub.broken.clear()
    assert (weights.find("acme/tiny") / "model.safetensors").exists()


def test_an_unknown_repository_asks_to_check_the_name():
    assert "Check the name" in failure("acme/missing")


def test_a_repository_without_safetensors_is_refused_before_any_download(hub):
    del hub.files["model.safetensors"]
    assert "safetensors" in failure("acme/tiny")
    assert len(hub.requests) == 1


def test_an_architecture_that_the_engine_lacks_is_refused_before_the_weights_are_fetched(hub):
    hub.files["config.json"] = b'{"architectures": ["GraniteForCausalLM"]}'
    assert "architecture is GraniteForCausalLM" in failure("acme/tiny")
    assert not any(path.endswith(".safetensors") for path, _ in hub.requests)


def test_offline_mode_is_named(monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert "HF_HUB_OFFLINE" in failure("acme/tiny")


@pytest.mark.parametrize(("scarce", "fix"), [("free_memory", "Close other programs"), ("free_disk", "HF_HOME")])
def test_too_little_memory_or_disk_is_found_before_the_download(hub, monkeypatch, scarce, fix):
    monkeypatch.setattr(resources, scarce, lambda *_: 1)
    assert fix in failure("acme/tiny")
    assert len(hub.requests) == 1


def test_a_disk_that_fills_up_midway_is_named(monkeypatch):
    def full(*args, **kwargs):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", full)
    assert "disk is full" in failure("acme/tiny")


def test_a_folder_may_begin_with_a_tilde(folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder.parent))
    monkeypatch.setenv("USERPROFILE", str(folder.parent))
    assert weights.find("~/model") == folder.resolve()


def test_a_missing_folder_is_not_looked_for_on_the_hub(hub, tmp_path):
    assert "There is no folder" in failure(tmp_path / "nowhere")
    assert not hub.requests


@pytest.mark.parametrize(("file", "named"), [("model.safetensors", "weights"), ("tokenizer.json", "tokenizer.json")])
def test_an_incomplete_folder_names_what_it_lacks(folder, file, named):
    (folder / file).unlink()
    assert f"has no {named}" in failure(folder)


def test_the_weights_have_a_progress_bar_also_without_a_terminal(capsys):
    weights.find("acme/tiny")
    shown = capsys.readouterr().err
    assert "model.safetensors: 100%" in shown
    assert "config.json" not in shown
