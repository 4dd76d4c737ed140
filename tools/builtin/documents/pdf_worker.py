"""Reads PDFs with PDFium, as a program of its own. A job is a line of JSON and the file; a reply is a line of JSON.

PDFium has no limit on memory or time, cannot be interrupted, and is not thread-safe.
"""

import json
import math
import os
import re
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import closing
from ctypes import c_float, c_uint
from typing import Any, NoReturn

import psutil
import pypdfium2
from pypdfium2 import raw

_MIN_POINTS = 2
_WHITE = 250
_MAX_COMPARISONS = 1_000_000
# PDFium joins a word that a line end divided, and leaves one of these marks in it.
_HYPHENATION = re.compile("[\x02\xad\ufffe]")


def main() -> None:
    while line := sys.stdin.buffer.readline():
        job, done = json.loads(line), threading.Event()
        (watch := threading.Thread(target=_watch, args=(job, done), daemon=True)).start()
        reply = _read(sys.stdin.buffer.read(job["size"]), job)
        done.set()
        watch.join()
        print(json.dumps(reply), flush=True)  # noqa: T201


def _watch(job: dict[str, Any], done: threading.Event) -> None:
    """Exit if the job passes its memory or time limit. It polls, since only Linux enforces a memory limit."""
    deadline, process = time.monotonic() + job["seconds"], psutil.Process()
    while not done.wait(0.02):
        if process.memory_info().rss > job["memory"]:
            _give_up("memory")
        if time.monotonic() > deadline:
            _give_up("seconds")


def _give_up(limit: str) -> NoReturn:
    try:
        print(json.dumps({"error": limit}), flush=True)  # noqa: T201
    finally:
        os._exit(1)


def _read(data: bytes, job: dict[str, Any]) -> dict[str, Any]:
    pages, length = [], 0
    try:
        with closing(pypdfium2.PdfDocument(data)) as document:
            if document.get_formtype() == raw.FORMTYPE_ACRO_FORM:
                document.init_forms()
            if len(document) > job["pages"]:
                return {"error": "pages"}
            for number in range(len(document)):
                pages.append(_text(document, number))
                if (length := length + len(pages[-1])) > job["characters"]:
                    return {"error": "characters"}
    except pypdfium2.PdfiumError as error:
        return {"error": "password" if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY) else "damaged"}
    return {"pages": pages} if length else {"error": "scan"}


def _text(document: Any, number: int) -> str:
    if document.formenv:  # what was typed into a form is no part of the page until it is flattened
        with closing(document[number]) as page:
            page.flatten()
    with closing(document[number]) as page:
        _drop_invisible_text(page)
        with closing(page.get_textpage()) as characters:
            text: str = characters.get_text_range()
    return re.sub(r"\r\n?", "\n", _HYPHENATION.sub("", text)).strip()


def _drop_invisible_text(page: Any) -> None:
    """Drop text that is off the page, tiny, or white on no background. The OCR layer of a scan stays."""
    paper, painted, white = page.get_bbox(), [], []
    red, green, blue, alpha, size = c_uint(), c_uint(), c_uint(), c_uint(), c_float()
    for item in page.get_objects(max_depth=1):
        box = item.get_bounds()
        if item.type != raw.FPDF_PAGEOBJ_TEXT:
            painted.append(box)
            continue
        raw.FPDFTextObj_GetFontSize(item, size)
        matrix = item.get_matrix()
        if abs(size.value) * math.hypot(matrix.c, matrix.d) < _MIN_POINTS or not _overlap(box, paper):
            raw.FPDFPageObj_SetIsActive(item, False)
        elif raw.FPDFPageObj_GetFillColor(item, red, green, blue, alpha) and (
            min(red.value, green.value, blue.value) >= _WHITE or not alpha.value
        ):
            white.append((item, box))
    for item, box in white if len(white) * len(painted) <= _MAX_COMPARISONS else ():
        if not any(_overlap(box, other) for other in painted):
            raw.FPDFPageObj_SetIsActive(item, False)


def _overlap(one: Sequence[float], other: Sequence[float]) -> bool:
    return one[0] <= other[2] and other[0] <= one[2] and one[1] <= other[3] and other[1] <= one[3]


if __name__ == "__main__":
    main()
