import pytest


@pytest.fixture
def write(workspace):
    def write(files):
        for name, content in files.items():
            (workspace / name).parent.mkdir(parents=True, exist_ok=True)
            (workspace / name).write_bytes(content.encode() if isinstance(content, str) else content)

    return write
