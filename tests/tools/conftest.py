import pytest


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """An empty workspace, with a file `outside.txt` beside it."""
    folder = tmp_path.resolve() / "work"
    folder.mkdir()
    (tmp_path / "outside.txt").write_text("outside")
    monkeypatch.setenv("HANDRAIL_WORKSPACE", str(folder))
    return folder
