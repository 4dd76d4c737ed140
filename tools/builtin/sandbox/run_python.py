from contextlib import suppress

from handrail.base.errors import ToolError
from handrail.base.settings import Settings
from handrail.tools.builtin.files.workspace import locate
from handrail.tools.builtin.sandbox.process import run_confined
from handrail.tools.builtin.sandbox.program import Program
from handrail.tools.builtin.sandbox.results import missing_module_message, result_of
from handrail.tools.builtin.sandbox.runtime import cache_bytecode, is_installed
from handrail.tools.builtin.sandbox.worker.confinement import why_unavailable
from handrail.tools.definition.decorator import tool
from handrail.tools.definition.tool import Effect


def needs_sandbox(settings: Settings) -> str | None:
    return why_unavailable()


def _effect(code: str, settings: Settings) -> Effect:
    program = Program.of(code)
    for name in program.imports:
        if not is_installed(name) and not _is_in_workspace(name, settings):
            raise ToolError(missing_module_message(name))
    reach = f"can read {settings.workspace}" if settings.workspace else "sees no files"
    preview = f"Run Python in a sandbox that {reach}, changes nothing and has no network\n{program.code}"
    return Effect(preview, basis=str(settings.workspace))


def _is_in_workspace(module: str, settings: Settings) -> bool:
    with suppress(ToolError, OSError):
        return any(locate(name, settings).path.exists() for name in (f"{module}.py", module))
    return False


# Longer than the sandbox's own time limit, whose error includes what was printed.
@tool(risk="write", needs=needs_sandbox, effect=_effect, timeout=180)
def run_python(code: str, *, settings: Settings) -> str:
    """Run Python code that prints a result, such as of a CSV file; files are read-only, no network."""
    program = Program.of(code)
    for name in program.imports:
        cache_bytecode(name)
    return result_of(program, run_confined(program.code, settings))
