from collections.abc import Iterator
from typing import TYPE_CHECKING

from handrail.base.errors import ToolError
from handrail.base.settings import Settings
from handrail.base.text import well_formed
from handrail.tools.builtin.files.workspace import needs_workspace
from handrail.tools.definition.decorator import tool

if TYPE_CHECKING:
    from handrail.tools.builtin.retrieval.searching import Findings

LONGEST_QUERY = 2_000
_NAMES_SHOWN = 3


@tool(risk="read", needs=needs_workspace, timeout=180)
def search_documents(query: str, *, settings: Settings) -> str:
    """Search the text of all the user's documents, to find what they say about something.

    Args:
        query: The words to look for.
    """
    from handrail.tools.builtin.retrieval.searching import search

    if not any(map(str.isalnum, query)) or len(query) > LONGEST_QUERY:
        raise ToolError("Give a few words to look for. To see which files there are, use list_files.")
    findings = search(well_formed(query), settings)
    hits = "\n\n".join(f"[{hit.file}, page {hit.page}]\n{hit.text}" for hit in findings.hits)
    return "\n".join([hits or "Nothing was found. Try other words, or another language.", *_notes(findings)])


def _notes(findings: "Findings") -> Iterator[str]:
    if findings.more:
        yield "[More passages match. Add words to narrow the search, or use read_file with a path and page above.]"
    if findings.unindexed:
        done = findings.files - findings.unindexed
        yield f"[Only {done} of {findings.files} files are indexed so far. Search again to go on.]"
    if findings.failure:
        yield f"[The embedding model failed, so only the same words may be found: {findings.failure}]"
    elif findings.unembedded:
        yield f"[{findings.unembedded} passages are found only by their words so far. Search again to go on.]"
    if names := findings.unreadable:
        shown = ", ".join(names[:_NAMES_SHOWN])
        rest = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
        yield f"[Not searched, being scanned, locked, in another format, damaged or too large: {shown}{rest}.]"
