"""`@tool`, and the built-in tools."""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from handrail.tools.catalogue import *  # noqa: F403


class _LazyPackage(ModuleType):
    """Imports the catalogue on first use, so that a program with only its own tools loads no built-in one."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") and name != "__all__":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("handrail.tools.catalogue"), name)

    def __dir__(self) -> list[str]:
        return list(self.__all__)

    def __setattr__(self, name: str, value: Any) -> None:
        """Python binds each imported sub-package here, which would hide the three functions of the same names."""
        if not (name in ("builtin", "mcp", "skills") and isinstance(value, ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _LazyPackage
