"""Exports the record as CSV or JSON lines, and a thread's timeline as an HTML file."""

import csv
import io
import json
import os
import re
from collections.abc import Sequence
from dataclasses import fields
from functools import partial
from itertools import count
from pathlib import Path

from handrail.base.errors import UsageError
from handrail.base.own_files import is_store
from handrail.base.text import revealed, to_json
from handrail.store.record import Entry

# A spreadsheet may also start a cell after a semicolon, a tab or a line break, whatever the quotes say.
_FORMULA = re.compile(r"(^|[;\t\n])(?=[ \"]*[-=+@\uff1d\uff0b\uff0d\uff20])")


def as_jsonl(entries: Sequence[Entry]) -> str:
    return "".join(f"{json.dumps(entry.to_dict())}\n" for entry in entries)


def as_csv(entries: Sequence[Entry]) -> str:
    writer = csv.writer(text := io.StringIO())
    writer.writerow(field.name for field in fields(Entry))
    writer.writerows(map(_cell, entry.to_dict().values()) for entry in entries)
    return text.getvalue()


def save_page(page: str, file: str, thread: str) -> Path:
    """Save the page as a new file, readable by its owner alone.

    If `file` is empty or a folder, name it after the thread, with a number if that name is taken.
    """
    path = Path(file).expanduser()
    if path.is_dir():
        stem = f"handrail-{re.sub(r'[^A-Za-z0-9_-]', '_', thread)[:100]}"
        names = (f"{stem}{f'-{number}' if number > 1 else ''}.html" for number in count(1))
        path /= next(name for name in names if not os.path.lexists(path / name))
    try:
        if is_store(path.resolve()):
            raise UsageError(f"{path} is a store. Name another file.")
        with open(path, "xb", opener=partial(os.open, mode=0o600)) as opened:
            opened.write(page.encode())
    except FileExistsError:
        raise UsageError(f"{path} already exists. Name another file, or delete that one first.") from None
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror}.") from None
    return path


def _cell(value: object) -> str:
    text = value if isinstance(value, str) else "" if value is None else to_json(value)
    return _FORMULA.sub(r"\1'", revealed(text))


FORMATS = {"csv": as_csv, "jsonl": as_jsonl}
