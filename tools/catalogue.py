"""All that `handrail.tools` exports, and the list of the built-in tools."""

from typing import Any

from handrail.base.errors import ToolError
from handrail.base.settings import Settings
from handrail.tools.builtin.arithmetic.calculate import calculate
from handrail.tools.builtin.ask_user import ask_user
from handrail.tools.builtin.calendars.book_meeting import book_meeting
from handrail.tools.builtin.calendars.cancel_meeting import cancel_meeting
from handrail.tools.builtin.calendars.find_free_time import find_free_time
from handrail.tools.builtin.calendars.list_events import list_events
from handrail.tools.builtin.calendars.move_meeting import move_meeting
from handrail.tools.builtin.clock.get_time import get_time
from handrail.tools.builtin.files.delete_file import delete_file
from handrail.tools.builtin.files.edit_file import edit_file
from handrail.tools.builtin.files.list_files import list_files
from handrail.tools.builtin.files.read_file import read_file
from handrail.tools.builtin.files.write_file import write_file
from handrail.tools.builtin.mail.draft_email import draft_email
from handrail.tools.builtin.mail.read_email import read_email
from handrail.tools.builtin.mail.reply_email import reply_email
from handrail.tools.builtin.mail.search_emails import search_emails
from handrail.tools.builtin.mail.send_email import send_email
from handrail.tools.builtin.retrieval.search_documents import search_documents
from handrail.tools.builtin.sandbox.run_python import run_python
from handrail.tools.builtin.sql.change_database import change_database
from handrail.tools.builtin.sql.describe_database import describe_database
from handrail.tools.builtin.sql.query_database import query_database
from handrail.tools.builtin.vision.detect_objects import detect_objects
from handrail.tools.builtin.web.fetch_url import fetch_url
from handrail.tools.builtin.web.get_weather import get_weather
from handrail.tools.builtin.web.web_search import web_search
from handrail.tools.definition.context import Context
from handrail.tools.definition.decorator import tool
from handrail.tools.definition.tool import AnyTool, Effect, Risk, Tool
from handrail.tools.definition.user_workspaces import user_folder
from handrail.tools.mcp import mcp, mcp_servers
from handrail.tools.skills import skills

__all__ = [
    "BUILTIN",
    "Context",
    "Effect",
    "Risk",
    "Tool",
    "ToolError",
    "ask_user",
    "book_meeting",
    "builtin",
    "calculate",
    "cancel_meeting",
    "change_database",
    "delete_file",
    "describe_database",
    "detect_objects",
    "draft_email",
    "edit_file",
    "fetch_url",
    "find_free_time",
    "get_time",
    "get_weather",
    "list_events",
    "list_files",
    "mcp",
    "mcp_servers",
    "move_meeting",
    "query_database",
    "read_email",
    "read_file",
    "reply_email",
    "run_python",
    "search_documents",
    "search_emails",
    "send_email",
    "skills",
    "tool",
    "user_folder",
    "web_search",
    "why_off",
    "write_file",
]

BUILTIN: tuple[AnyTool, ...] = (
    calculate,
    get_time,
    list_files,
    read_file,
    search_documents,
    write_file,
    edit_file,
    delete_file,
    send_email,
    draft_email,
    search_emails,
    read_email,
    reply_email,
    get_weather,
    web_search,
    fetch_url,
    run_python,
    describe_database,
    query_database,
    change_database,
    list_events,
    find_free_time,
    book_meeting,
    move_meeting,
    cancel_meeting,
    detect_objects,
)
"""Every built-in tool, on or off."""


def builtin(settings: Settings | None = None, **values: Any) -> list[AnyTool]:
    """Return the built-in tools that are configured, and the skills. Each keyword overrides a setting."""
    if settings is not None and values:
        raise TypeError("Give builtin() either a Settings object or keywords.")
    settings = settings or Settings.load(**values)
    return [each.using(settings) for each in BUILTIN if not why_off(each, settings)] + skills(settings.skills)


def why_off(candidate: AnyTool, settings: Settings) -> str | None:
    """Why `builtin` leaves a tool out, or None if it does not."""
    # Not in draft_email's own `needs`, so that an agent can still be given both mail tools.
    if candidate is draft_email and settings.smtp_url:
        return "send_email takes its place while HANDRAIL_SMTP_URL is set."
    return candidate.needs(settings) if candidate.needs else None
