"""Runs a program in a fresh Monty process with resource limits, and formats its output or error."""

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
from handrail.tools.builtin.sandbox.files import ROOT, FileSystem
from handrail.tools.builtin.sandbox.modules import BUNDLED, PREFIX, SUPPLIED, missing_module_error, source
from handrail.tools.builtin.sandbox.program import Program

TIMEOUT_SECONDS = 30.0
MAX_MEMORY_BYTES = 2**30
MAX_FILE_CALLS = 200_000
_HEAD, _TAIL = 6_000, 2_000
_PROGRAM = "<python-input-1>"
"""The file name that Monty gives the second code it runs, which is the program after the prelude."""


class CapturedOutput:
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
            rest = self._length - len(self._head)
            return (self._head + self._tail[len(self._tail) - rest :]).rstrip()
        head, tail = excerpt(self._head, 0, _HEAD), excerpt(self._tail, len(self._tail) - _TAIL, len(self._tail))
        return f"{head}\n[{lost} characters are left out here. Print less.]\n{tail}".rstrip()


def check_imports(program: Program, settings: Settings) -> None:
    """Raise `ToolError` for a missing module, so that nobody is asked to approve code that cannot start."""
    files = FileSystem(settings, time.monotonic() + TIMEOUT_SECONDS)
    for name in program.imports:
        if name not in BUNDLED | SUPPLIED and not (files.find(ROOT / f"{name}.py") or files.find(ROOT / name)):
            raise ToolError(missing_module_error(name))


def run(program: Program, settings: Settings) -> str:
    limits = ResourceLimits(
        max_feed_duration_secs=TIMEOUT_SECONDS,
        max_memory=MAX_MEMORY_BYTES,
        max_suspensions=MAX_FILE_CALLS,
        max_total_sleep_secs=TIMEOUT_SECONDS,
    )
    files = FileSystem(settings, time.monotonic() + TIMEOUT_SECONDS, handled_by(program.rewritten))
    output = CapturedOutput()
    with (
        Monty(request_timeout=TIMEOUT_SECONDS + 5) as pool,
        pool.checkout(limits=limits, os_policy=_timezone_policy(settings)) as session,
    ):
        session.feed_run(source("prelude"), cwd=str(ROOT))
        try:
            session.feed_run(program.rewritten, os=files, print_callback=output)
        except MontyError as error:
            if str(error) not in ("SystemExit: 0", "SystemExit"):
                printed = f"\nPrinted before that:\n{output}" if str(output) else ""
                raise ToolError(_describe_error(error, program, files, session) + printed) from None
    return str(output) or "The code ran, but printed nothing. Use print() to see a result."


def _timezone_policy(settings: Settings) -> OSPolicy:
    zone = default_zone(settings).info
    if name := getattr(zone, "key", None):
        return {"timezone": name}
    offset = zone.utcoffset(None)
    return {"timezone": {"offset_seconds": int(offset.total_seconds()) if offset else 0, "name": str(zone)}}


def _describe_error(error: MontyError, program: Program, files: FileSystem, session: MontySession) -> str:
    message = clip(str(error), 500).replace(PREFIX, "")
    was_killed = isinstance(error, MontyCrashedError) and error.timed_out
    if was_killed or re.match(r"TimeoutError.* limit exceeded", message):
        return f"The code was stopped after {TIMEOUT_SECONDS:g} seconds. Look for an endless loop, or do less."
    if not isinstance(error, MontyRuntimeError | MontySyntaxError):
        return f"The sandbox stopped: {message}"
    lines = [program.quote_line(frame.line) for frame in error.traceback() if frame.filename == _PROGRAM][-1:]
    return "\n".join(filter(None, [message, *lines, _advice(message, files, session)]))


def _advice(message: str, files: FileSystem, session: MontySession) -> str:
    if message.startswith("MemoryError"):
        mib = MAX_MEMORY_BYTES // 2**20
        return f"The sandbox has {mib} MiB. Keep less at once; a generator is built whole, a loop is not."
    if module := re.match(r"ModuleNotFoundError: No module named '([^']*)", message):
        return missing_module_error(module[1])
    if message.startswith("FileNotFoundError"):
        with suppress(OSError):
            top = files.find(ROOT)
            names = [name for name, _ in islice(files.children(top), 1_000)] if top else []
            return f"The sandbox sees only the workspace, without hidden files: {choices(message.split()[-1], names)}."
    if message.startswith("KeyError"):
        with suppress(MontyError):
            code = f"import {PREFIX}csv\n', '.join([repr(name) for name in {PREFIX}csv._last_columns])[:1000]"
            if columns := session.feed_run(code, os=files):
                return f"The columns of the CSV file are {columns}."
    if message.startswith("NameError: name 'input'"):
        return "Nobody can type here. Write the values into the code."
    if re.match(r"ValueError: (could not convert string|invalid literal)", message):
        return "Skip the header and empty cells, and remove units and separators before converting."
    if re.search(r"(?i)monty|not yet supported|AttributeError: module|ImportError", message):
        return "The sandbox runs a subset of Python. Write this with plain functions, loops, lists and dicts."
    return ""
