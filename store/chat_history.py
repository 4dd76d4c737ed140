"""What was typed in `chat`, for the arrow keys. Each thread has a file, so that deleting it leaves no text behind."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path

from handrail.base.secrets import hide_known
from handrail.base.settings import data_folder

_MAX_THREADS = 200


def remember(thread: str, text: str) -> None:
    path = _file(thread)
    with suppress(OSError):  # a full or read-only disk must not cost the message
        path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(mode=0o700, exist_ok=True)
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "w", encoding="ascii") as file:
            file.write(json.dumps(hide_known(text)) + "\n")


def recall() -> list[str]:
    """Return what was typed, the oldest first."""
    texts = []
    with suppress(OSError):
        for path in sorted(_folder().iterdir(), key=lambda path: path.stat().st_mtime)[-_MAX_THREADS:]:
            for line in path.read_bytes().splitlines():
                with suppress(ValueError):  # cut off by a crash
                    texts.append(str(json.loads(line)))
    return texts


def forget(thread: str) -> None:
    if os.path.lexists(path := _file(thread)):  # false too for a service that has no data folder, or may not enter it
        path.unlink(missing_ok=True)


def _folder() -> Path:
    return data_folder() / ".history"  # hidden, so that the file tools guard it


def _file(thread: str) -> Path:
    return _folder() / hashlib.sha256(ascii(thread).encode()).hexdigest()[:32]
