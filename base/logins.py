"""Where OAuth tokens are kept. The MCP client writes there, and the file tools stay out."""

from pathlib import Path

from handrail.base.settings import data_folder


def logins_folder() -> Path:
    return data_folder() / ".logins"  # hidden, so that searches and the sandbox skip it too
