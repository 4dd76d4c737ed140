"""Skills: folders with a `SKILL.md`. Each becomes a tool that has its description, and returns its instructions."""

import hashlib
import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import filterfalse, islice
from pathlib import Path
from typing import Any

from handrail.base.decoding import decode
from handrail.base.errors import SetupError, ToolError
from handrail.base.secrets import excerpt
from handrail.base.settings import Settings
from handrail.base.words import strip_accents
from handrail.prompts import render
from handrail.tools.builtin.files.read_file import read_file
from handrail.tools.builtin.files.workspace import is_guarded, locate, translate_os_errors
from handrail.tools.definition.decorator import tool
from handrail.tools.definition.tool import RESULT_LIMIT, AnyTool
from handrail.tools.skills.skill_file import SkillText, parse

Folder = str | os.PathLike[str]

_PREFIX, _MAX_NAME_CHARS = "skill_", 64
_MAX_FILE_BYTES = 2**20
_MAX_BODY_CHARS = RESULT_LIMIT * 3 // 4
_MAX_LISTED_FILES, _MAX_DEPTH = 40, 3
_IGNORED_FOLDERS = ("__pycache__", "node_modules")


@dataclass(frozen=True)
class _Skill:
    file: Path
    settings: Settings
    """Has the skill's folder as the workspace, so that reads are confined as for the file tools."""

    def text(self) -> SkillText:
        """Read and parse `SKILL.md`. It is not cached, so that an edit needs no restart."""
        if not self.file.resolve().is_relative_to(self.file.parent):
            raise ToolError(f"{self.file.name} is a link that leads out of the skill's folder.")
        with translate_os_errors("read", self.file.name):
            if not self.file.is_file() or self.file.stat().st_size > _MAX_FILE_BYTES:
                raise ToolError(f"{self.file.name} must be a file of at most 1 MB.")
            decoded = decode(self.file.read_bytes())
        try:
            return parse(decoded.text if decoded else "")
        except ValueError as error:
            raise ToolError(f"{self.file.name} {error}.") from None

    def files(self) -> list[str]:
        """Return the skill's other files, breadth first. One more than is listed, to tell that there are more."""
        return list(islice(self._walk(), _MAX_LISTED_FILES + 1))

    def listing(self) -> str:
        files = self.files()
        return ", ".join([*files[:_MAX_LISTED_FILES], *(["…"] if files[_MAX_LISTED_FILES:] else [])]) or "none"

    def read(self, path: str, page: int) -> Any:
        with translate_os_errors("read", path):
            try:
                place = locate(path.replace("\\", "/"), self.settings)
            except ToolError:
                place = None
            if not place or place.guarded or not place.path.is_file():
                raise ToolError(render("skills/no_file", path=path[:200], files=self.listing()))
        return read_file(place.name, page, settings=self.settings)

    def _walk(self) -> Iterator[str]:
        folders = [self.file.parent]
        for folder in folders:
            for path in filterfalse(is_guarded, _entries(folder)):
                if path.is_dir() and not path.is_symlink():
                    folders.append(path)
                elif path != self.file and path.is_file() and path.resolve().is_relative_to(self.file.parent):
                    yield path.relative_to(self.file.parent).as_posix()


def skills(*folders: Folder | Iterable[Folder]) -> list[AnyTool]:
    """Return one tool for each skill in these folders.

    A folder has a `SKILL.md` of at most 1 MB, or holds such folders up to three levels down. The skill `pdf-forms`
    becomes the read `skill_pdf_forms`, which returns up to 15,000 characters of instructions and the paths of up to
    40 files. With `resource` and `page` it reads one of those, and never a hidden file, a key or anything outside.

    In the front matter, `description` is required and cut at 1,024 characters, `name` defaults to the folder's, and
    `disable-model-invocation: true` leaves the skill out. Other fields are ignored, so `allowed-tools` waives nothing.
    A broken skill is left out with a warning. A new skill or description needs a restart, and an edited text does not.
    """
    found: dict[str, _Skill] = {}
    tools: list[AnyTool] = []
    for given in (each for entry in folders for each in ([entry] if isinstance(entry, str | os.PathLike) else entry)):
        for skill, text in _skills_in(Path(given).expanduser()):
            name = _slug(text.name) or _slug(skill.file.parent.name) or _short_hash(text.name or skill.file.parent.name)
            if not text.for_model or (name in found and found[name].file == skill.file):
                continue
            if name in found:
                raise SetupError(f"Two skills are named {name}: {found[name].file} and {skill.file}. Rename one.")
            found[name] = skill
            tools.append(_as_tool(_PREFIX + name, text, skill))
    return tools


def is_skill(candidate: AnyTool | None) -> bool:
    return bool(candidate and getattr(candidate.run.function, "__module__", None) == __name__)


def _as_tool(name: str, text: SkillText, skill: _Skill) -> AnyTool:
    def load_skill() -> str:
        body = skill.text().body
        parts = [render("skills/instructions", body=excerpt(body, 0, _MAX_BODY_CHARS))]
        if len(body) > _MAX_BODY_CHARS:
            parts.append(render("skills/cut", tool=name, path=skill.file.name))
        if skill.files():
            parts.append(render("skills/files", tool=name, files=skill.listing()))
        return "\n\n".join(parts)

    def load_skill_or_file(resource: str = "", page: int = 1) -> Any:
        """Load a skill.

        Args:
            resource: Leave it out at first. Later, a file that the instructions name.
        """
        return skill.read(resource, page) if resource.strip() else load_skill()

    # Offer the arguments only if there is more to read: a small model fills in arguments that it does not need.
    function: Callable[..., Any] = load_skill_or_file if skill.files() or text.body[_MAX_BODY_CHARS:] else load_skill
    # Not trusted, neutral or public: skills are shared between people, so their text counts as untrusted.
    return tool(function, name=name, description=render("skills/tool", description=text.description), risk="read")


def _skills_in(folder: Path) -> list[tuple[_Skill, SkillText]]:
    """Load the skills in a folder. A broken one is skipped with a warning; raises if none is usable."""
    if folder.name.lower() == "skill.md" and folder.is_file():
        folder = folder.parent
    if not folder.is_dir():
        raise SetupError(f"The skills folder {folder.absolute()} does not exist.")
    skills, problems = [], []
    for file in _skill_files(folder.resolve(), _MAX_DEPTH):
        skill = _Skill(file, Settings.model_validate({"workspace": file.parent}))
        try:
            skills.append((skill, skill.text()))
        except ToolError as error:
            problems.append(f"The skill {file.parent} cannot be used: {error}")
    if not skills:
        raise SetupError(problems[0] if problems else f"{folder.absolute()} holds no SKILL.md, nor do its folders.")
    for problem in problems:
        logging.getLogger("handrail").warning("%s It is left out.", problem)
    return skills


def _skill_files(folder: Path, depth: int) -> Iterator[Path]:
    entries = _entries(folder)
    if file := next((path for path in entries if path.name.lower() == "skill.md"), None):
        yield file
    elif depth:
        for inner in filter(Path.is_dir, entries):
            yield from _skill_files(inner.resolve(), depth - 1)


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if path.name not in _IGNORED_FOLDERS and path.name[0] != ".")
    except OSError as error:
        logging.getLogger("handrail").warning("The folder %s cannot be read: %s.", folder, error.strerror)
        return []


def _slug(name: str) -> str:
    """Reduce a name to the characters and length that a tool's name allows."""
    return re.sub(r"[^a-z0-9]+", "_", strip_accents(name.casefold())).strip("_")[: _MAX_NAME_CHARS - len(_PREFIX)]


def _short_hash(name: str) -> str:
    """Return a short hash, for a name that has no Latin letters and so no slug."""
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()[:6]
