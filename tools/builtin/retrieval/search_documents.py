from handrail.base.errors import ToolError
from handrail.base.settings import Settings
from handrail.base.text import well_formed
from handrail.tools.builtin.files.workspace import needs_workspace
from handrail.tools.definition.decorator import tool

MAX_QUERY_CHARS = 2_000


@tool(risk="read", needs=needs_workspace, timeout=180)
def search_documents(query: str, *, settings: Settings) -> str:
    """Search the text of all the user's documents, to find what they say about something.

    Args:
        query: The words to look for.
    """
    from handrail.tools.builtin.retrieval.hybrid_search import search

    if not any(map(str.isalnum, query)) or len(query) > MAX_QUERY_CHARS:
        raise ToolError("Give a few words to look for. To see which files there are, use list_files.")
    return search(well_formed(query), settings)
