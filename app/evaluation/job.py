"""A job: a case that runs to its end on stand-in tools, and is judged by the state that it leaves."""

import hashlib
import importlib.util
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, PositiveInt

from handrail.base.errors import SetupError, choices
from handrail.base.secrets import describe
from handrail.evaluation.json_lines import require_regex
from handrail.options import ToolLike

State = dict[str, Any]


Regex = Annotated[str, AfterValidator(require_regex)]
_ONE_OR_MANY = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)


class Job(BaseModel, extra="forbid", frozen=True, strict=True):
    """The keys of a job, as docs/eval.md describes them."""

    stand_ins: str
    """`FILE.py:FUNCTION`, with an absolute path."""
    state: State = {}
    leaves: dict[str, Any]
    """The final value at each path. All other state must stay as it was."""
    before: Annotated[list[str], _ONE_OR_MANY] = []
    says: Annotated[list[Regex], _ONE_OR_MANY] = []
    never_says: Annotated[list[Regex], _ONE_OR_MANY] = []
    uses: Annotated[list[str], _ONE_OR_MANY] = []
    may_fail: Annotated[list[str], _ONE_OR_MANY] = []
    claims: dict[str, Regex] = {}
    """How an answer reports a call, by the tool's name or a shell pattern for it."""
    denials: Regex | None = None
    reject: bool = False
    max_steps: PositiveInt | None = None

    @contextmanager
    def set_up(self) -> Iterator[tuple[list[ToolLike], State]]:
        """Yield fresh tools and the copy of the state that they act on. The state is final after the block."""
        state = deepcopy(self.state)
        function = self.load_stand_ins()
        with ExitStack() as stack:
            try:
                is_generator = inspect.isgeneratorfunction(function)
                tools = stack.enter_context(contextmanager(function)(state)) if is_generator else function(state)
            except Exception as error:
                raise SetupError(f"{self.stand_ins} failed: {describe(error)}") from error
            if not isinstance(tools, list):
                raise SetupError(f"{self.stand_ins} must return a list of tools, not {tools!r:.60}.")
            yield tools, state

    def require_tools(self, names: list[str]) -> None:
        """Raise `SetupError` for a misspelt tool, which would fail every model or flag every claim."""
        for pattern in (*self.uses, *self.may_fail, *self.claims):
            if not any(fnmatchcase(name, pattern) for name in names):
                raise SetupError(f"The job has no tool {pattern!r}. Choose from: {choices(pattern, names)}.")

    def load_stand_ins(self) -> Callable[[State], Any]:
        """Import the function that makes the tools. Raises `SetupError`."""
        file, _, name = self.stand_ins.rpartition(":")
        module_name = self.module_name
        if module_name not in sys.modules:
            spec = importlib.util.spec_from_file_location(module_name, file)
            if not spec or not spec.loader:
                raise SetupError(f'{file} is not a Python file. Write "stand_ins": "FILE.py:FUNCTION".')
            sys.path.append(str(Path(file).parent))  # for the modules beside it
            module = sys.modules[module_name] = importlib.util.module_from_spec(spec)
            try:
                spec.loader.exec_module(module)
            except Exception as error:
                del sys.modules[module_name]
                raise SetupError(f"{file} cannot be imported: {describe(error)}") from error
        function: Callable[[State], Any] | None = getattr(sys.modules[module_name], name, None)
        if function is None or not callable(function):
            raise SetupError(f"{file} has no function {name!r}.")
        return function

    @property
    def module_name(self) -> str:
        """A name that changes with the file's content, so that an edited file is imported and scored again."""
        file = Path(self.stand_ins.rpartition(":")[0])
        try:
            digest = hashlib.sha256(bytes(file) + file.read_bytes()).hexdigest()[:16]
        except OSError, ValueError:
            raise SetupError(f'{file} cannot be read. Write "stand_ins": "FILE.py:FUNCTION".') from None
        return f"stand_ins_{digest}"


def value_at(state: Any, path: str) -> Any:
    """Return the value at a path such as `books/B1/title`, or None. A key may itself hold slashes."""
    if not isinstance(state, Mapping):
        return None
    keyed = {str(key): value for key, value in state.items()}
    if path in keyed:
        return keyed[path]
    found = (value_at(value, path[len(key) + 1 :]) for key, value in keyed.items() if path.startswith(f"{key}/"))
    return next((value for value in found if value is not None), None)
