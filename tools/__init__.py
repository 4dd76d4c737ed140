"""`@tool`, and the built-in tools."""

from handrail.base.errors import ToolError
from handrail.tools.core import Context, Effect, Risk, Tool
from handrail.tools.declare import tool

__all__ = ["Context", "Effect", "Risk", "Tool", "ToolError", "tool"]
