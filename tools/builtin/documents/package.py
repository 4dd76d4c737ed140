"""Finds the parts of a Word or Excel file, which is a zip of XML files that point to each other."""

import posixpath
from typing import IO, NamedTuple
from urllib.parse import unquote
from xml.etree.ElementTree import Element, parse
from zipfile import ZipFile

from handrail.base.errors import ToolError
from handrail.tools.builtin.documents.limits import MAX_FILE_BYTES, too_large

MAX_PART_BYTES = 60_000_000
"""Bytes of XML that are parsed at once, which is several thousand pages. The tree takes ten times that in memory."""
_MAX_COMPRESSION_RATIO = 500
"""Real files shrink to a fiftieth at most, and a zip bomb to a thousandth."""


class Relationship(NamedTuple):
    kind: str
    """The last word of its type, such as "styles". The rest differs between the format's two dialects."""
    part: str


class Package:
    """Part names ignore case and the direction of slashes, as they do in Office."""

    def __init__(self, archive: ZipFile, name: str) -> None:
        self._archive, self.name = archive, name
        self._members = {_normalize(member.filename): member for member in archive.infolist()}

    def __contains__(self, part: str) -> bool:
        return _normalize(part) in self._members

    def open(self, part: str) -> IO[bytes]:
        return self._archive.open(self._members[_normalize(part)])

    def xml(self, part: str) -> Element:
        if self._members[_normalize(part)].file_size > MAX_PART_BYTES:
            raise too_large(self.name, f"{MAX_PART_BYTES // 10**6} MB of text and formatting")
        with self.open(part) as file:
            return parse(file).getroot()

    def relationships(self, part: str = "") -> dict[str, Relationship]:
        """Return what a part, or else the package itself, points to inside the package, by id."""
        folder, file = posixpath.split(part)
        listing = posixpath.join(folder, "_rels", f"{file}.rels")
        return {
            each.get("Id", ""): Relationship(
                each.get("Type", "").rpartition("/")[2], _normalize(posixpath.join(folder, each.get("Target", "")))
            )
            for each in (self.xml(listing) if listing in self else ())
            if each.get("TargetMode") != "External"
        }

    def related(self, part: str, kind: str) -> list[str]:
        """Return the parts of one kind that `part` points to, or else the one that has the usual name."""
        found = [each.part for each in self.relationships(part).values() if each.kind == kind]
        usual = posixpath.join(posixpath.dirname(part), f"{kind}.xml")
        return [each for each in dict.fromkeys(found or [usual]) if each in self]

    def main_part(self) -> str | None:
        candidates = [*self.related("", "officeDocument"), "word/document.xml", "xl/workbook.xml"]
        return next((part for part in candidates if part in self), None)

    def check_size(self) -> None:
        """Refuse a zip bomb by the sizes that the archive declares. `zipfile` never reads past those."""
        members = self._archive.infolist()
        if sum(member.file_size for member in members) > MAX_FILE_BYTES:
            raise too_large(self.name, f"{MAX_FILE_BYTES // 10**6} MB when unpacked")
        for member in members:
            limit = max(member.compress_size * _MAX_COMPRESSION_RATIO, 10**7)
            if member.file_size > limit and "/media/" not in member.filename:
                raise ToolError(
                    f"{self.name} unpacks to hundreds of times its size, as no real document does. It is not read."
                )


def tag(element: Element) -> str:
    """Return the tag without its namespace, of which the format has two."""
    return element.tag.rpartition("}")[2]


def namespace(element: Element) -> str:
    """Return the element's namespace in braces, to put before a tag."""
    return element.tag[: element.tag.find("}") + 1]


def _normalize(part: str) -> str:
    return posixpath.normpath(unquote(part).replace("\\", "/")).lstrip("/").lower()
