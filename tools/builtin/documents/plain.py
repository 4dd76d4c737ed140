"""The pages of a text file. They are counted in bytes, so that any page of a file of any size is one seek away."""

import os
import re
from typing import BinaryIO

from handrail.base.decoding import byte_order_mark, decode
from handrail.base.secrets import cut_margin, excerpt
from handrail.tools.builtin.documents.limits import PAGE_SIZE
from handrail.tools.definition.tool import RESULT_LIMIT

_OVERHANG = RESULT_LIMIT // 10
"""How far a page may run over to finish its line."""


class PlainText:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        self._mark, self._encoding = byte_order_mark(file.read(4))
        self.pages = size // PAGE_SIZE + 1
        if self.pages > 1 and self._start(self.pages) >= size:
            self.pages -= 1

    def page(self, number: int) -> str | None:
        """The page's text with secrets masked, or None for binary data."""
        start, end = self._start(number), self._start(number + 1)
        decoded = decode((self._mark if start else b"") + self._read(start, end))
        if decoded is None:
            return None
        margin = 4 * cut_margin()  # a character has up to four bytes
        around = self._read(max(start - margin, 0), start), self._read(end, end + margin)
        before, after = (_with_unix_newlines(data.decode(decoded.encoding, "replace")) for data in around)
        text = _with_unix_newlines(decoded.text)
        return excerpt(before + text + after, len(before), len(before) + len(text))

    def _read(self, start: int, end: int) -> bytes:
        self._file.seek(start)
        return self._file.read(end - start)

    def _start(self, page: int) -> int:
        """Where a page starts: at a new line if one is near, and never inside a character."""
        if page == 1:
            return 0
        offset = self._file.seek((page - 1) * PAGE_SIZE)
        data, newline = self._file.read(_OVERHANG), "\n".encode(self._encoding)
        width = len(newline)
        for index in range(0, len(data), width):
            if data.startswith(newline, index):
                return offset + index + width
        for index in range(0, 4, width):
            if data[index : index + 4].decode(self._encoding, "replace")[:1] != "\ufffd":
                return offset + index
        return offset


def _with_unix_newlines(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text)
