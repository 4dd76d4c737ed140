from handrail.base.settings import Settings
from handrail.tools.builtin.sandbox.forked import run_code
from handrail.tools.builtin.sandbox.program import Program
from handrail.tools.definition.decorator import tool
from handrail.tools.definition.tool import Effect


def _effect(code: str, settings: Settings) -> Effect:
    from handrail.tools.builtin.sandbox.interpreter import check_imports

    program = Program.of(code)
    check_imports(program, settings)
    reach = f"can read {settings.workspace}" if settings.workspace else "sees no files"
    preview = f"Run Python in a sandbox that {reach}, changes nothing and has no network\n{program.original}"
    return Effect(preview, basis=str(settings.workspace))


# Longer than the sandbox's own time limit, whose error includes what was printed.
@tool(risk="write", effect=_effect, timeout=120)
def run_python(code: str, *, settings: Settings) -> str:
    """Run Python code that prints a result, such as of a CSV file; no pandas, numpy or network."""
    return run_code(code, settings)
