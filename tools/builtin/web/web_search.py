from handrail.base.errors import ToolError
from handrail.base.settings import Settings
from handrail.base.text import clip
from handrail.base.urls import parsed
from handrail.tools.builtin.web.invisible import one_line
from handrail.tools.definition.decorator import tool

MAX_HITS = 5
MAX_QUERY_CHARS = 500


@tool(risk="read", outbound="query", public=True)
def web_search(query: str, *, settings: Settings) -> str:
    """Search the web (internet, online) for news or facts.

    Args:
        query: A few keywords.
    """
    from handrail.tools.builtin.web.search_engines import search_ddgs, search_searxng

    if not 0 < len(query := one_line(query)) <= MAX_QUERY_CHARS:
        raise ToolError(f"Give a few keywords as the query, up to {MAX_QUERY_CHARS} characters.")
    server = settings.search_url
    entries: dict[str, str] = {}
    for hit in search_searxng(query, server.get_secret_value()) if server else search_ddgs(query):
        if (url := parsed(hit.url)) and len(entries) < MAX_HITS:
            title, summary = clip(one_line(hit.title or url.site), 150), clip(one_line(hit.content or ""), 300)
            entries.setdefault(str(url), f"{len(entries) + 1}. {title}\n{url}\n{summary}".strip())
    return "\n\n".join(entries.values()) or "No results. Try fewer or other words."
