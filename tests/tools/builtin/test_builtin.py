import subprocess
import sys
from pathlib import Path

import pytest

from handrail.base.settings import Settings
from handrail.tools import BUILTIN, ToolError, builtin, draft_email, send_email, why_off, write_file

FILES = {"list_files", "read_file", "search_documents", "write_file", "edit_file", "delete_file"}
ALWAYS = {"calculate", "get_time", "get_weather", "web_search", "fetch_url", "run_python"}
SQL = {"describe_database", "query_database", "change_database"}
CALENDAR = {"list_events", "find_free_time", "book_meeting", "move_meeting", "cancel_meeting"}


def names(tools):
    return {tool.name for tool in tools} - {"detect_objects"}  # which hangs on what is installed


def test_a_mail_server_puts_send_email_in_place_of_draft_email(workspace):
    assert names(builtin()) == {*ALWAYS, *FILES, "draft_email"}
    assert names(builtin(smtp_url="smtp://localhost")) == {*ALWAYS, *FILES, "send_email"}
    assert draft_email.using(smtp_url="smtp://localhost").name == "draft_email"


def test_a_database_and_a_calendar_switch_their_tools_on(workspace):
    assert names(builtin(database_url="sqlite:///shop.db")) - names(builtin()) == SQL
    assert names(builtin(calendar="mine.ics")) - names(builtin()) == CALENDAR


def test_in_the_home_folder_the_file_tools_are_off_and_say_why(monkeypatch):
    monkeypatch.chdir(Path.home())
    assert names(builtin()) == {*ALWAYS, "draft_email"}
    assert names(tool for tool in BUILTIN if "HANDRAIL_WORKSPACE" in (why_off(tool, Settings.load()) or "")) == FILES


def test_the_tools_keep_the_settings_that_they_were_made_with(workspace, monkeypatch):
    tools = {tool.name: tool for tool in builtin()}
    monkeypatch.setenv("HANDRAIL_WORKSPACE", str(workspace.parent))
    tools["write_file"]("a.txt", "text")
    assert (workspace / "a.txt").read_text() == "text"


def test_heavy_libraries_wait_for_their_first_use():
    heavy = {"bs4", "mpmath", "email_validator", "smtplib", "tzlocal", "ddgs", "tinyhtml5", "numpy"}
    heavy |= {"pypdfium2", "openpyxl", "sqlalchemy", "pandas", "icalendar", "mcp", "torch", "yaml"}
    code = f"import sys, handrail.tools; handrail.tools.builtin(); print({heavy} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_using_adds_to_the_settings_that_a_tool_has():
    settings = send_email.using(smtp_url="smtp://localhost").using(mail_from="me@example.com").settings
    assert (settings.smtp_url.get_secret_value(), settings.mail_from) == ("smtp://localhost", "me@example.com")


def test_a_file_is_not_written_back_with_the_mask_in_place_of_its_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "my-own-key-1")
    (tmp_path / ".env").write_text("KEY=my-own-key-1")
    with pytest.raises(ToolError, match="holds a secret"):
        write_file.using(workspace=tmp_path)(".env", "KEY=[secret]\nDEBUG=1")
    assert (tmp_path / ".env").read_text() == "KEY=my-own-key-1"


def test_a_built_in_tool_keeps_the_source_that_stored_permissions_name():
    assert [each.source for each in BUILTIN] == [f"handrail.tools.{each.name}:{each.name}" for each in BUILTIN]
