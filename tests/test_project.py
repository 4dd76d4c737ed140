"""The rules on layout and dependencies."""

import ast
import re
import tomllib
from graphlib import TopologicalSorter
from importlib.metadata import packages_distributions

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from support.processes import ROOT

LAYERS = {"app": 5, "graph": 4, "gate": 3, "models": 2, "store": 2, "tools": 2, "base": 1, "prompts": 0}


def sources(pattern="*.py"):
    return [(layer, path) for layer in LAYERS for path in (ROOT / layer).rglob(pattern)]


def test_imports_point_downward():
    upward = []
    for layer, path in sources():
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("handrail"):
                target = next((part for part in node.module.split(".")[1:2] if part in LAYERS), "app")
                upward += [f"{path}: {node.module}"] if target != layer and LAYERS[target] >= LAYERS[layer] else []
    assert upward == []


def module_name(path):
    parts = path.relative_to(ROOT).with_suffix("").parts
    return ".".join(["handrail", *parts]).replace("handrail.app", "handrail", 1).removesuffix(".__init__")


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside a function, or under TYPE_CHECKING, count too."""
    modules = {module_name(path): path for _, path in sources()}

    def imported_by(path):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                if isinstance(node, ast.Import):
                    yield alias.name
                else:
                    yield name if (name := f"{node.module}.{alias.name}") in modules else node.module

    graph = {name: set(imported_by(path)) & modules.keys() - {name} for name, path in modules.items()}
    assert "handrail.store.calls" in graph["handrail.store"]
    for name in graph:
        if name.startswith("handrail.views."):  # The one exception: these two display themselves through the views.
            graph[name] -= {"handrail.agent", "handrail.run"}
    TopologicalSorter(graph).prepare()  # its CycleError lists the modules


def test_every_template_is_used_and_every_one_used_exists():
    folder = ROOT / "prompts"
    templates = {path.relative_to(folder).as_posix().removesuffix(".txt") for path in folder.rglob("*.txt")}
    code = "".join(path.read_text("utf-8") for _, path in sources())
    folders = "|".join({name.partition("/")[0] for name in templates if "/" in name})
    assert set(re.findall(rf"""["'](system|(?:{folders})/\w+)["']""", code)) == templates


def test_the_source_imports_every_dependency():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    code = "".join(path.read_text("utf-8") for _, path in sources())
    providers = packages_distributions()
    modules = set(re.findall(r"(?m)^ *(?:from|import) (\w+)", code))
    imported = {canonicalize_name(name) for module in modules for name in providers.get(module, [])}
    declared = {canonicalize_name(Requirement(line).name) for line in project["dependencies"]}
    # `zoneinfo` reads the first. The others come with clients, and are bounded for base/http_pools.py.
    assert declared - imported <= {"tzdata", "httpcore2", "urllib3"}
