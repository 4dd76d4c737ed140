"""Reads a file of JSON objects, however an editor or a shell saved it."""

import codecs
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from handrail.base.errors import UsageError

LARGEST_FILE = 50_000_000
_BETWEEN = re.compile(r"(?:[\s,\ufeff]+|(?:#|//)[^\n]*)*+")


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None
    if len(data) > LARGEST_FILE:
        raise UsageError(f"{path} is larger than {LARGEST_FILE // 1_000_000} MB. Split it.")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        # What Notepad and Excel call ANSI. A BOM rules it out.
        if data.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in data:
            raise UsageError(f"{path} is not readable text. Save it as UTF-8.") from None
        text = data.decode("cp1252", "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")
