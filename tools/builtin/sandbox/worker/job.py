"""What Handrail sends to the worker, as JSON on its standard input."""

from typing import NamedTuple

FILE_NAME = "<code>"
"""The name of the model's code in tracebacks and warnings."""


class Job(NamedTuple):
    code: str
    import_path: list[str]
    runtime: list[str]
    """The files and folders that Python and its packages need to read."""
    view: str
    """The working folder, which has a link to each of `files`."""
    workspace: str | None
    files: list[str]
    """The real paths of the workspace's readable files."""
    excluded: list[str]
    """The real paths of its other files and folders."""
    scratch: str
    """The only folder that can be written."""
    canary: str
    """A file that must be unreadable once the process is confined."""
    report_fd: int
    """Where the worker writes `[kind, text]` events, one JSON line each."""
    seconds: float
    memory_bytes: int
    scratch_bytes: int
