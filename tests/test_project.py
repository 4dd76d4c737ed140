"""The layout's rules, and installing outside the checkout."""

import ast
import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

from handrail.testing import call
from support.processes import ROOT, program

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


@pytest.mark.install
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_works_when_installed_beside_a_users_own_tools_and_graph(source, server, tmp_path):
    def run(*command, cwd=tmp_path):
        done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, input="", env=os.environ)
        assert done.returncode == 0, done.stderr
        return done.stdout

    uv, copy, work = program("uv"), tmp_path / "copy", tmp_path / "work"
    for name in run("git", "ls-files", cwd=ROOT).splitlines():
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy / name)
    if source == "wheel":
        run(uv, "build", cwd=copy)
        (requirement,) = copy.glob("dist/*.whl")
        inside = {f"handrail/{p.relative_to(ROOT).as_posix().removeprefix('app/')}" for _, p in sources("*.*")}
        assert {name for name in inside if "__pycache__" not in name} <= set(zipfile.ZipFile(requirement).namelist())
    else:
        run("git", "init", cwd=copy)
        run("git", "add", ".", cwd=copy)
        run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "copy", cwd=copy)
        requirement = f"git+{copy.as_uri()}"
    pins = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["uv"]["constraint-dependencies"]
    (tmp_path / "pins.txt").write_text("\n".join(pins))
    run(uv, "venv", "--python", sys.executable, "env")
    run(uv, "pip", "install", "--python", "env", "--constraints", "pins.txt", requirement)

    work.mkdir()
    (work / "tools.py").write_text("from handrail.tools import calculate as mine")
    (work / "graph.py").write_text("import handrail, tools\nagent = handrail.Agent('openai:test', [tools.mine])")
    scripts = tmp_path / "env" / Path(sys.executable).parent.name
    for own in ([], ["-a", "graph:agent"]):
        server.turns += [call("calculate", expression="6 * 7"), lambda request: request["messages"][-1]["content"]]
        assert "42" in run(scripts / "handrail", "run", "6 times 7?", "-m", "openai:test", *own, cwd=work)


@pytest.mark.install
@pytest.mark.parametrize("python", ["3.11", "3.13"])
@pytest.mark.parametrize("platform", ["aarch64-apple-darwin", "x86_64-pc-windows-msvc"])
def test_the_dependencies_have_wheels_for_macos_and_windows(platform, python):
    extras = [f"--extra={name}" for name in ("anthropic", "notebooks", "postgres", "studio", "vision")]
    target = [f"--python-platform={platform}", f"--python-version={python}", "--only-binary=:all:"]
    command = [program("uv"), "pip", "compile", "--no-python-downloads", "pyproject.toml", *extras, *target]
    env = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"}
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, env=env)
    assert "\nmistralrs==" in done.stdout, done.stderr
