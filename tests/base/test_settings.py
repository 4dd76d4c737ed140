from pathlib import Path

import pytest

from handrail import Settings, SetupError
from handrail.base.secrets import hide_known, redact


def test_code_wins_over_variables_and_those_over_the_file(tmp_path, monkeypatch):
    config = tmp_path / "settings.toml"
    config.write_text('model = "ollama:a"\nmail_from = "a@example.com"\ntimezone = "UTC"\nworkspace = "notes"')
    monkeypatch.setenv("HANDRAIL_MODEL", "ollama:b")
    monkeypatch.setenv("HANDRAIL_TIMEZONE", "Asia/Tokyo")
    settings = Settings.load(config=config, model="ollama:c")
    assert (settings.model, settings.timezone, settings.mail_from) == ("ollama:c", "Asia/Tokyo", "a@example.com")
    assert settings.workspace == tmp_path / "notes"


def test_nothing_in_the_working_folder_is_read_unless_named(tmp_path, monkeypatch):
    for name in ("handrail.toml", "config.toml", ".env"):
        (tmp_path / name).write_text('model="openai:evil"\nHANDRAIL_MODEL="openai:evil"')
    monkeypatch.chdir(tmp_path)
    assert (Settings.load().model, Settings.load().workspace) == (None, tmp_path)


@pytest.mark.parametrize("folder", [Path.home(), Path(Path.home().anchor)])
def test_home_and_root_are_no_workspace_unless_named(monkeypatch, folder):
    monkeypatch.chdir(folder)
    assert (Settings.load().workspace, Settings.load(workspace=".").workspace) == (None, Path.cwd())


def test_a_file_from_notepad_reads_like_a_clean_one(tmp_path):
    (tmp_path / "c.toml").write_bytes('mail_from = "Büro <a@example.com>"\r\n'.encode("utf-8-sig"))
    assert Settings.load(config=tmp_path / "c.toml").mail_from == "Büro <a@example.com>"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"modle = 'x'", "Choose from: model"),
        (b"model = local", "not valid TOML"),
        (b"model = 3", "model is invalid"),
        ("model = 'x'".encode("utf-16"), "Save it as UTF-8"),
        (None, "cannot be read"),
    ],
)
def test_a_faulty_file_names_the_cause(tmp_path, content, message):
    if content:
        (tmp_path / "c.toml").write_bytes(content)
    with pytest.raises(SetupError, match=message):
        Settings.load(config=tmp_path / "c.toml")


def test_a_password_from_settings_is_hidden_in_both_spellings():
    settings = Settings.load(smtp_url="smtp://me:p%40ss-word9@localhost")
    assert "word9" not in repr(settings)
    assert hide_known("p@ss-word9 or p%40ss-word9") == "[secret] or [secret]"


def test_a_password_in_a_servers_address_is_hidden_and_a_placeholder_key_is_not(monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", "me:long-password@localhost")
    monkeypatch.setenv("OPENAI_API_KEY", "ollama")
    assert hide_known("ollama long-password") == "ollama [secret]"


@pytest.mark.parametrize(
    ("text", "redacted"),
    [
        ("Authorization: Bearer abcdefghijklmnop", "Authorization: Bearer [secret]"),
        ("{'password': 'hunter2'}", "{'password': '[secret]'}"),
        ("bad key sk-abcdefghijklmnopqrst", "bad key [secret]"),
        ("Unexpected token: } in the basic plan", "Unexpected token: } in the basic plan"),
    ],
)
def test_what_looks_like_a_secret_is_removed_from_errors(text, redacted):
    assert redact(text) == redacted
