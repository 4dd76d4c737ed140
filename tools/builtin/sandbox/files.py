"""The sandbox's file system: read-only access to what the file tools would read without asking."""

import errno
import os
import stat
import time
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any

from pydantic_monty import NOT_HANDLED, MontyFileHandle, StatResult
from pydantic_monty.os_access import ScanEntry, path_from_arg

from handrail.base.decoding import decode
from handrail.base.errors import ToolError
from handrail.base.settings import Settings
from handrail.tools.builtin.files.workspace import Place, locate
from handrail.tools.builtin.sandbox.modules import PREFIX, SUPPLIED, source

ROOT = PurePosixPath("/workspace")
MAX_FILE_BYTES = 100 * 2**20
MAX_ENTRIES = 100_000
_READ_ONLY = "The sandbox cannot change files. Print the result, and use write_file to save it"


class FileSystem:
    """Monty's handler of OS calls. A path that is out of reach looks as if it did not exist."""

    def __init__(self, settings: Settings, deadline: float, handled: Sequence[str] = ()) -> None:
        self._settings, self._deadline, self._handled = settings, deadline, list(handled)

    def __call__(self, *, name: str, args: tuple[Any, ...], kwargs: dict[str, Any], **_: Any) -> Any:
        self._check_time()
        if name in ("os.environ", "os.getenv"):
            return {} if name == "os.environ" else args[1]
        if name != "open" and not name.startswith("Path."):
            return NOT_HANDLED
        path = path_from_arg(args[0])
        try:
            return self._dispatch(name.removeprefix("Path."), path, args, kwargs)
        except OSError as error:
            if error.errno:  # its message would show where the workspace really is
                raise type(error)(f"{error.strerror}: {_shown(path)!r}") from None
            raise

    def _dispatch(self, name: str, path: PurePosixPath, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        match name:
            case "exists" | "is_file" | "is_dir":
                place = self.find(path)
                return bool(place and getattr(place.path, name)())
            case "is_symlink":
                return False
            case "resolve" | "absolute":
                return str(path)
            case "stat":
                status = self._existing(path).path.stat()
                if stat.S_ISDIR(status.st_mode):
                    return StatResult.dir_stat(0o555, status.st_mtime)
                return StatResult.file_stat(status.st_size, 0o444, status.st_mtime)
            case "iterdir":
                return [path / child for child, _ in self.children(self._existing(path))]
            case "scan":
                return self._scan(self._existing(path), kwargs["max_depth"])
            case "open" if not set(args[1]) & set("wax+"):
                self._file(path)
                return MontyFileHandle(str(path), args[1])
            case "read_bytes":
                return self._file(path).path.read_bytes()
            case "read_text":
                return self._text(path)
        raise PermissionError(_READ_ONLY)

    def find(self, path: PurePosixPath) -> Place | None:
        """Resolve a sandbox path, or return None if it is out of reach. The workspace's real path works too."""
        try:
            place = locate(f"./{path.relative_to(ROOT)}" if path.is_relative_to(ROOT) else str(path), self._settings)
            return place if not place.guarded and (place.path.is_file() or place.path.is_dir()) else None
        except (ToolError, OSError):
            return None

    def children(self, folder: Place) -> Iterator[tuple[str, Place]]:
        for name in sorted(os.listdir(folder.path)):  # noqa: PTH208
            self._check_time()
            if place := self.find(ROOT / folder.name / name):
                yield name, place

    def _existing(self, path: PurePosixPath) -> Place:
        if place := self.find(path):
            return place
        raise FileNotFoundError(errno.ENOENT, "No such file or directory")

    def _file(self, path: PurePosixPath) -> Place:
        place = self._existing(path)
        if place.path.is_dir():
            raise IsADirectoryError(errno.EISDIR, "Is a directory")
        if place.path.stat().st_size > MAX_FILE_BYTES:
            raise OSError(f"{place.name} is larger than {MAX_FILE_BYTES // 2**20} MiB, the most that the sandbox reads")
        return place

    def _text(self, path: PurePosixPath) -> str:
        if path.stem.startswith(PREFIX) and (module := path.stem.removeprefix(PREFIX)) in SUPPLIED:
            return f"{source(f'for_{module}')}\n_code_handles = {self._handled}"
        place = self._file(path)
        if (decoded := decode(place.path.read_bytes())) is None:
            raise ValueError(f"{place.name} is not a text file. read_file reads PDF, Word and Excel files")
        return decoded.text

    def _scan(self, top: Place, max_depth: int | None) -> list[ScanEntry]:
        """List a folder recursively. Links to folders are not followed, which avoids loops."""
        entries = [ScanEntry("", top.path.is_dir(), top.path.is_file(), False)]
        folders = [(top, PurePosixPath())] if top.path.is_dir() else []
        while folders:
            folder, relative = folders.pop()
            if (max_depth is not None and len(relative.parts) >= max_depth) or not os.access(folder.path, os.R_OK):
                continue
            for name, place in self.children(folder):
                is_folder = place.path.is_dir()
                entries.append(ScanEntry(str(relative / name), is_folder, not is_folder, False))
                if is_folder and place.path == folder.path / name:
                    folders.append((place, relative / name))
                if len(entries) > MAX_ENTRIES:
                    raise RuntimeError(f"There are more than {MAX_ENTRIES} files. Look in a smaller folder")
        return entries

    def _check_time(self) -> None:
        """Enforce the deadline here, since Monty's time limit does not count time spent in the host."""
        if time.monotonic() > self._deadline:
            raise TimeoutError("time limit exceeded")


def _shown(path: PurePosixPath) -> str:
    return str(path.relative_to(ROOT) if path.is_relative_to(ROOT) else path)
