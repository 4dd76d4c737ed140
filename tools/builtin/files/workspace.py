"""Decides which paths the file tools reach, and which of those are guarded."""

import hashlib
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from handrail.base.errors import HintedError, ToolError
from handrail.base.logins import logins_folder
from handrail.base.own_files import is_store
from handrail.base.settings import MEMORY, Settings, default_config
from handrail.tools.definition.user_workspaces import USERS_FOLDER, create_user_folder

MAX_PATH_LENGTH = 1_000
_MAX_HASHED_BYTES = 64 * 2**20
_GUARDED_NAME = re.compile(
    r"""\..*
      | id_(rsa|dsa|ecdsa|ed25519)(?!.*\.pub$).*
      | .*\.(pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|gpg|env|tfstate|tfvars)(\.(bak|backup|old|orig)|~)?
      | (credentials|secrets?)(\.(json|ya?ml|toml|ini|txt|csv|xml))?
      | (token|client_secret.*|service[-_]?account.*)\.json
      | _netrc""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
# Windows reads these as a device, a data stream, or another spelling of some other name.
_SPECIAL_ON_WINDOWS = re.compile(r"(con|prn|aux|nul|com\d|lpt\d|conin\$|conout\$) *(\..*)?|.*:.*|.*[. ]", re.IGNORECASE)


def needs_workspace(settings: Settings) -> str | None:
    return None if settings.workspace else "Set HANDRAIL_WORKSPACE to a folder, or start in a project folder."


@dataclass(frozen=True)
class Place:
    """A path inside the workspace, which need not exist."""

    path: Path
    """Absolute, with links resolved."""
    name: str
    """Relative to the workspace, as a model should write it."""
    guarded: bool
    """A hidden file or a key file, or inside a hidden folder, or reached through one."""

    @property
    def reason(self) -> str | None:
        return f"{self.name} is a hidden file or may hold keys." if self.guarded else None

    @property
    def reason_to_replace(self) -> str | None:
        """Why replacing the file has to ask. Writing in place instead could change a file outside the workspace."""
        links = f"{self.name} has other hard links, which will keep the old content." * self._has_other_links()
        return " ".join(filter(None, [self.reason, links])) or None

    def _has_other_links(self) -> bool:
        return bool((status := self.status()) and status.st_nlink > 1)

    def status(self) -> os.stat_result | None:
        try:
            return self.path.lstat()
        except FileNotFoundError:
            return None

    def regular_file(self) -> os.stat_result:
        """Return the file's status. Anything but a regular file is refused unopened, since opening a pipe can hang."""
        status = self.status()
        if status is None:
            raise HintedError(f"There is no file {self.name}.", "Use list_files to see the names.")
        if stat.S_ISDIR(status.st_mode):
            raise ToolError(f"{self.name} is a folder. Give the path of a file.")
        if not stat.S_ISREG(status.st_mode):
            raise ToolError(f"{self.name} is a pipe, socket or device, not a file.")
        return status

    def fingerprint(self) -> str:
        """Return a value that changes when the path's target or its content does."""
        status = self.status()
        if status is None:
            state = "absent"
        elif stat.S_ISLNK(status.st_mode):
            state = f"link to {self.path.readlink()}"
        elif self.regular_file().st_size > _MAX_HASHED_BYTES:
            state = stamp(status)
        else:
            with self.path.open("rb") as file:
                state = hashlib.file_digest(file, "sha256").hexdigest()
        return f"{os.fsencode(self.path)!r} {state}" + " linked" * self._has_other_links()


def stamp(status: os.stat_result) -> str:
    """Return a value that changes with a file's content, even if its mtime is set back."""
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def locate(path: str, settings: Settings, *, follow: bool = True) -> Place:
    """Resolve a path, and refuse one outside the workspace. With `follow=False` a final symlink is not followed."""
    if len(path) > MAX_PATH_LENGTH or re.search(r"[\x00-\x1f\ud800-\udfff]", path):
        raise ToolError(f"A path has at most {MAX_PATH_LENGTH} characters, and no control characters.")
    if settings.workspace:
        with translate_os_errors("create", "the user's workspace"):
            create_user_folder(settings.workspace)
    if settings.workspace is None or not settings.workspace.is_dir():
        raise ToolError(f"The workspace {settings.workspace} is not a folder. Set HANDRAIL_WORKSPACE to one.")
    root = _real(settings.workspace)
    requested = root / (Path(path).expanduser() if path.partition("/")[0] == "~" else path)
    outside = ToolError(f"{path} is outside the workspace. Give a relative path, such as notes.txt.")
    # On Windows, merely resolving a network path would log in to its server.
    if requested.drive.lower() not in (root.drive.lower(), settings.workspace.drive.lower()):
        raise outside
    real = _real(requested) if follow or requested.name == ".." else _real(requested.parent) / requested.name
    if not real.is_relative_to(root):
        raise outside
    # At a loop of links `realpath` gives up, and leaves the rest of the path unresolved.
    if any(part.is_symlink() for part in _ancestors(real if follow else real.parent, root)):
        raise ToolError(f"{path} leads into a loop of links.")
    ancestors = _ancestors(real, root)
    if any(part.name.casefold() == USERS_FOLDER for part in ancestors):
        raise ToolError(f"{path} is among the users' own folders, which no tool may enter from outside.")
    if os.name == "nt" and any(_SPECIAL_ON_WINDOWS.fullmatch(part.name) for part in ancestors):
        raise ToolError(f"Windows does not allow the name {path}. Choose another.")
    if _is_store_or_config(real, settings):
        raise ToolError(f"{path} is Handrail's own store or settings, which no tool may touch.")
    unresolved = [*_ancestors(requested, root), *_ancestors(requested, settings.workspace)]
    return Place(real, real.relative_to(root).as_posix(), any(map(is_guarded, {*ancestors, *unresolved})))


def is_guarded(path: Path) -> bool:
    """Whether the last part of the path is hidden or named like a key file."""
    try:
        return is_guarded_entry(path.name, path.lstat())
    except OSError:
        return is_guarded_entry(path.name, None)


def is_guarded_entry(name: str, status: os.stat_result | None) -> bool:
    if _GUARDED_NAME.fullmatch(name.casefold()) and name != "..":
        return True
    on_windows = getattr(status, "st_file_attributes", 0) & stat.FILE_ATTRIBUTE_HIDDEN
    return bool(on_windows or getattr(status, "st_flags", 0) & stat.UF_HIDDEN)


@contextmanager
def translate_os_errors(verb: str, path: str) -> Iterator[None]:
    """Turn an `OSError` into a `ToolError`. Use it only around code that changes nothing when it fails."""
    try:
        yield
    except NotADirectoryError:
        raise ToolError(f"Cannot {verb} {path}: a part of that path is a file, not a folder.") from None
    except OSError as error:
        raise ToolError(f"Cannot {verb} {path}: {error.strerror or error}.") from None


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # `Path.resolve` raises at a loop in some Python versions only


def _ancestors(path: Path, root: Path) -> list[Path]:
    """The path and the folders above it, up to but without the root."""
    below = len(path.parts) - len(root.parts) if path.is_relative_to(root) else 0
    return [path, *path.parents][:below]


def _is_store_or_config(path: Path, settings: Settings) -> bool:
    own = [default_config(), logins_folder(), *filter(None, [settings.config])]
    if settings.store != MEMORY and "://" not in settings.store:
        stores = (Path(settings.store), _real(Path(settings.store)))
        own += [Path(f"{store}{side}") for store in stores for side in ("", "-wal", "-shm", "-journal")]
    for file in set(own):
        # Letter case is ignored everywhere, since it cannot be told for a file that does not exist yet.
        for spelling in (_real(file), _real(file.parent) / file.name):
            if Path(str(path).casefold()).is_relative_to(str(spelling).casefold()):
                return True
        with suppress(OSError):
            if os.path.samestat(path.lstat(), file.stat()):
                return True
    return not path.is_symlink() and is_store(path)
