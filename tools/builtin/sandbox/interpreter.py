"""Runs a program in a fresh Monty process under its limits, and words what came of it."""

import re
import time
from contextlib import suppress
from itertools import islice

from pydantic_monty import (
    Monty,
    MontyCrashedError,
    MontyError,
    MontyRuntimeError,
    MontySession,
    MontySyntaxError,
    OSPolicy,
    ResourceLimits,
)

from handrail.base.errors import ToolError, choices
from handrail.base.secrets import cut_margin, excerpt
from handrail.base.settings import Settings
from handrail.base.text import clip
from handrail.tools.builtin.clock.zones import default_zone
from handrail.tools.builtin.sandbox.csv_cleanups import handled_by
from handrail.tools.builtin.sandbox.files import ROOT, Files
from handrail.tools.builtin.sandbox.modules import BUNDLED, PREFIX, SUPPLIED, missing, source
from handrail.tools.builtin.sandbox.program import Program

SECONDS = 30.0
MEMORY = 2**30
MOST_FILE_CALLS = 200_000
_HEAD, _TAIL = 6_000, 2_000
_PROGRAM = "<python-input-1>"
"""What Monty calls the second piece of code that it is fed."""


class Output:
    """Keeps the start and the end of what is printed. The answer is usually at the end."""

    def __init__(self) -> None:
        self._head, self._tail, self._length = "", "", 0
        self._margin = cut_margin()

    def __call__(self, stream: str, text: str) -> None:
        self._head += text[: _HEAD + self._margin - len(self._head)]
        self._tail = (self._tail + text)[-_TAIL - self._margin :]
        self._length += len(text)

    def __str__(self) -> str:
        if (lost := self._length - _HEAD - _TAIL) <= 0:
            missing = self._length - len(self._head)
            return (self._head + self._tail[len(self._tail) - missing :]).rstrip()
        head, tail = excerpt(self._head, 0, _HEAD), excerpt(self._tail, len(self._tail) - _TAIL, len(self._tail))
        return f"{head}\n[{lost} characters are left out here. Print less.]\n{tail}".rstrip()


def check_imports(program: Program, settings: Settings) -> None:
    """So that nobody is asked about code that would fail at its first line."""
    files = Files(settings, time.monotonic() + SECONDS)
    for name in program.imports:
        if name not in BUNDLED | SUPPLIED and not (files.find(ROOT / f"{name}.py") or files.find(ROOT / name)):
            raise ToolError(missing(name))


def run(program: Program, settings: Settings) -> str:
    limits = ResourceLimits(
        max_feed_duration_secs=SECONDS,
        max_memory=MEMORY,
        max_suspensions=MOST_FILE_CALLS,
        max_total_sleep_secs=SECONDS,
    )
    files, output = Files(settings, time.monotonic() + SECONDS, handled_by(program.fitted)), Output()
    with (
        Monty(request_timeout=SECONDS + 5) as pool,
        pool.checkout(limits=limits, os_policy=_clock(settings)) as session,
    ):
        session.feed_run(source("prelude"), cwd=str(ROOT))
        try:
            session.feed_run(program.fitted, os=files, print_callback=output)
        except MontyError as error:
            if str(error) not in ("SystemExit: 0", "SystemExit"):
                printed = f"\nPrinted before that:\n{output}" if str(output) else ""
                raise ToolError(_explained(error, program, files, session) + printed) from None
    return str(output) or "The code ran, but printed nothing. Use print() to see a result."


def _clock(settings: Settings) -> OSPolicy:
    zone = default_zone(settings).info
    if name := getattr(zone, "key", None):
        return {"timezone": name}
    offset = zone.utcoffset(None)
    return {"timezone": {"offset_seconds": int(offset.total_seconds()) if offset else 0, "name": str(zone)}}


def _explained(error: MontyError, program: Program, files: Files, session: MontySession) -> str:
    said = clip(str(error), 500).replace(PREFIX, "")
    if (isinstance(error, MontyCrashedError) and error.timed_out) or re.match(r"TimeoutError.* limit exceeded", said):
        return f"The code was stopped after {SECONDS:g} seconds. Look for an endless loop, or do less."
    if not isinstance(error, MontyRuntimeError | MontySyntaxError):
        return f"The sandbox stopped: {said}"
    lines = [program.quoted(frame.line) for frame in error.traceback() if frame.filename == _PROGRAM][-1:]
    return "\n".join(filter(None, [said, *lines, _advice(said, files, session)]))


def _advice(said: str, files: Files, session: MontySession) -> str:
    if said.startswith("MemoryError"):
        return f"The sandbox has {MEMORY // 2**20} MiB. Keep less at once; a generator is built whole, a loop is not."
    if module := re.match(r"ModuleNotFoundError: No module named '([^']*)", said):
        return missing(module[1])
    if said.startswith("FileNotFoundError"):
        with suppress(OSError):
            top = files.find(ROOT)
            names = [name for name, _ in islice(files.children(top), 1_000)] if top else []
            return f"The sandbox sees only the workspace, without hidden files: {choices(said.split()[-1], names)}."
    if said.startswith("KeyError"):
        with suppress(MontyError):
            code = f"import {PREFIX}csv\n', '.join([repr(name) for name in {PREFIX}csv._last_columns])[:1000]"
            if columns := session.feed_run(code, os=files):
                return f"The columns of the CSV file are {columns}."
    if said.startswith("NameError: name 'input'"):
        return "Nobody can type here. Write the values into the code."
    if re.match(r"ValueError: (could not convert string|invalid literal)", said):
        return "Skip the header and empty cells, and remove units and separators before converting."
    if re.search(r"(?i)monty|not yet supported|AttributeError: module|ImportError", said):
        return "The sandbox runs a subset of Python. Write this with plain functions, loops, lists and dicts."
    return ""
