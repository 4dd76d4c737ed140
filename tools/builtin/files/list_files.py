import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import PurePosixPath

from handrail.base.errors import ToolError
from handrail.base.settings import Settings
from handrail.tools.builtin.files.workspace import is_guarded, locate, needs_workspace, translate_os_errors
from handrail.tools.builtin.pages import check_page, with_footer
from handrail.tools.definition.decorator import tool
from handrail.tools.definition.tool import RESULT_LIMIT

MAX_ENTRIES = 100_000
_PAGE_ENTRIES = 200
_PAGE_CHARACTERS = RESULT_LIMIT // 2


@tool(risk="read", needs=needs_workspace)
def list_files(path: str = ".", page: int = 1, *, settings: Settings) -> str:
    """List the files in a folder.

    Args:
        path: A subfolder, or "." for the top folder.
    """
    with translate_os_errors("list", path):
        folder = locate(path, settings)
        if folder.guarded:
            raise ToolError(f"{path} is hidden, and is not listed.")
        if folder.path.is_file():
            raise ToolError(f"{folder.name} is a file. Use read_file to read it.")
        if not folder.path.is_dir():
            raise ToolError(f'There is no folder {folder.name}. Use the path "." for the top folder.')
        with os.scandir(folder.path) as entries:
            names = [entry.name for entry in islice(entries, MAX_ENTRIES + 1)]
    if len(names) > MAX_ENTRIES:
        raise ToolError(f"{folder.name} has more than {MAX_ENTRIES} entries, too many to list.")
    names = sorted((n for n in names if not is_guarded(folder.path / n)), key=lambda n: (n.casefold(), n))
    pages = _pages([str(PurePosixPath(folder.name, name)) for name in names])
    check_page(page, len(pages))
    return with_footer("\n".join(_lines(pages[page - 1], settings)) or "[No files.]", page, len(pages))


def _pages(paths: list[str]) -> list[list[str]]:
    pages: list[list[str]] = [[]]
    used = 0
    for path in paths:
        if len(pages[-1]) == _PAGE_ENTRIES or used > _PAGE_CHARACTERS:
            pages.append([])
            used = 0
        pages[-1].append(path)
        used += len(path) + 2
    return pages


def _lines(paths: list[str], settings: Settings) -> Iterator[str]:
    """Yield the paths that the other file tools can reach without approval, with a slash after each folder."""
    for path in paths:
        with suppress(ToolError, OSError):
            place = locate(path, settings)
            if not place.guarded:
                yield f"{path}/" if place.path.is_dir() else path
