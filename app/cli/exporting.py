"""Writes the record for other programs."""

import csv
import io
import json
import re
from collections.abc import Sequence
from dataclasses import fields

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


def _cell(value: object) -> str:
    text = value if isinstance(value, str) else "" if value is None else to_json(value)
    return _FORMULA.sub(r"\1'", revealed(text))


FORMATS = {"csv": as_csv, "jsonl": as_jsonl}
