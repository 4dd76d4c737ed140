"""Skills: folders with a `SKILL.md`. Each becomes a tool that has its description, and returns its instructions."""

import hashlib
import logging
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import filterfalse, islice
from pathlib import Path
from typing import Any

from handrail.base.decoding import decode
from handrail.base.errors import SetupError, ToolError
from handrail.base.secrets import excerpt
from handrail.base.settings import Settings
from handrail.prompts import render
from handrail.tools.builtin.files.read_file import read_file
from handrail.tools.builtin.files.workspace import explained, is_guarded, locate
from handrail.tools.definition.decorator import tool
from handrail.tools.definition.tool import RESULT_LIMIT, AnyTool
from handrail.tools.skills.skill_file import SkillText, parse

Folder = str | os.PathLike[str]

_PREFIX, _LONGEST_NAME = "skill_", 64
_LARGEST = 2**20
_LONGEST_BODY = RESULT_LIMIT * 3 // 4
_MOST_FILES, _DEEPEST = 40, 3
_NOT_CONTENT = ("__pycache__", "node_modules")


@dataclass(frozen=True)
class _Skill:
    file: Path
    settings: Settings
    """With the skill's folder as the workspace, so that it is confined as the file tools are."""

    def text(self) -> SkillText:
        """Read anew each time, so that an edit needs no restart."""
        if not self.file.resolve().is_relative_to(self.file.parent):
            raise ToolError(f"{self.file.name} is a link that leads out of the skill's folder.")
        with explained("read", self.file.name):
            if not self.file.is_file() or self.file.stat().st_size > _LARGEST:
                raise ToolError(f"{self.file.name} must be a file of at most 1 MB.")
            decoded = decode(self.file.read_bytes())
        try:
            return parse(decoded.text if decoded else "")
        except ValueError as error:
            raise ToolError(f"{self.file.name} {error}.") from None

    def files(self) -> list[str]:
        """Beside the instructions, the nearest first, and one more than are shown."""
        return list(islice(self._walk(), _MOST_FILES + 1))

    def listing(self) -> str:
        files = self.files()
        return ", ".join([*files[:_MOST_FILES], *(["…"] if files[_MOST_FILES:] else [])]) or "none"

    def read(self, path: str, page: int) -> Any:
        with explained("read", path):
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
    """The tools for some skills: `Agent(tools=[*skills("skills"), …])`.

    Each folder has a `SKILL.md`, or holds such folders. Whatever a skill says, it waives no approval.
    """
    found: dict[str, _Skill] = {}
    tools: list[AnyTool] = []
    for given in (each for entry in folders for each in ([entry] if isinstance(entry, str | os.PathLike) else entry)):
        for skill, text in _skills_in(Path(given).expanduser()):
            name = _plain(text.name) or _plain(skill.file.parent.name) or _coded(text.name or skill.file.parent.name)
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
        parts = [render("skills/instructions", body=excerpt(body, 0, _LONGEST_BODY))]
        if len(body) > _LONGEST_BODY:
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

    # A small model fills in arguments that it has no use for.
    function: Callable[..., Any] = load_skill_or_file if skill.files() or text.body[_LONGEST_BODY:] else load_skill
    # It is not trusted, neutral or public. Skills are passed around, so their text counts as an outsider's.
    return tool(function, name=name, description=render("skills/tool", description=text.description), risk="read")


def _skills_in(folder: Path) -> list[tuple[_Skill, SkillText]]:
    """One broken skill among others is left out with a warning. If none is left, that is an error."""
    if folder.name.lower() == "skill.md" and folder.is_file():
        folder = folder.parent
    if not folder.is_dir():
        raise SetupError(f"The skills folder {folder.absolute()} does not exist.")
    skills, problems = [], []
    for file in _skill_files(folder.resolve(), _DEEPEST):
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
        return sorted(path for path in folder.iterdir() if path.name not in _NOT_CONTENT and path.name[0] != ".")
    except OSError as error:
        logging.getLogger("handrail").warning("The folder %s cannot be read: %s.", folder, error.strerror)
        return []


def _plain(name: str) -> str:
    """As it stands in a tool's name."""
    letters = unicodedata.normalize("NFKD", name.casefold())
    letters = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return re.sub(r"[^a-z0-9]+", "_", letters).strip("_")[: _LONGEST_NAME - len(_PREFIX)]


def _coded(name: str) -> str:
    """For a name without Latin letters, which a tool's name cannot hold."""
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()[:6]
