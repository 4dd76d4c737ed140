"""A plain install in a new environment, which has none of the packages that only tests and extras bring."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

from handrail.testing import call
from support.documents import excel, pdf, word
from support.processes import ROOT, program
from support.smtp import smtp_server

pytestmark = pytest.mark.install

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
MAX_MEGABYTES = 330


def run(*command, cwd, status=0):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, input="")
    assert done.returncode == status, done.stderr
    return done.stdout


def copy_checkout(folder):
    """Copy only what git has, so that the build has to write the rest."""
    for name in run("git", "ls-files", cwd=ROOT).splitlines():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    return folder


def install(requirement, folder):
    """Return the new environment's folder of programs."""
    (folder / "pins.txt").write_text("\n".join(PROJECT["tool"]["uv"]["constraint-dependencies"]))
    run(program("uv"), "venv", "--python", sys.executable, "env", cwd=folder)
    run(program("uv"), "pip", "install", "--python", "env", "--constraints", "pins.txt", requirement, cwd=folder)
    return folder / "env" / Path(sys.executable).parent.name


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    copy = copy_checkout(tmp_path_factory.mktemp("copy"))
    run(program("uv"), "build", cwd=copy)
    return next(copy.glob("dist/*.whl"))


@pytest.fixture(scope="module")
def from_wheel(wheel, tmp_path_factory):
    return install(wheel, tmp_path_factory.mktemp("wheel"))


@pytest.fixture(scope="module")
def from_git(tmp_path_factory):
    copy = copy_checkout(tmp_path_factory.mktemp("copy"))
    run("git", "init", cwd=copy)
    run("git", "add", ".", cwd=copy)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "copy", cwd=copy)
    return install(f"git+{copy.as_uri()}", tmp_path_factory.mktemp("git"))


def last_result(request):
    return request["messages"][-1]["content"]


def test_the_wheel_has_every_file_of_the_package(wheel):
    folders = PROJECT["tool"]["setuptools"]["package-dir"]
    files = {
        f"{package.replace('.', '/')}/{path.relative_to(ROOT / folder).as_posix()}"
        for package, folder in folders.items()
        for path in (ROOT / folder).rglob("*.*")
    }
    assert {name for name in files if "__pycache__" not in name} <= set(zipfile.ZipFile(wheel).namelist())


def test_it_is_small(from_wheel):
    files = [path for path in from_wheel.parent.rglob("*") if path.is_file() and not path.is_symlink()]
    megabytes = sum(path.stat().st_size for path in files if path.suffix != ".pyc") / 2**20
    assert 100 < megabytes <= MAX_MEGABYTES


@pytest.mark.parametrize("source", ["from_wheel", "from_git"])
def test_it_works_beside_a_users_own_tools_and_graph(source, request, server, tmp_path):
    (tmp_path / "tools.py").write_text("from handrail.tools import get_time as mine")
    (tmp_path / "graph.py").write_text("import handrail, tools\nagent = handrail.Agent('openai:test', [tools.mine])")
    handrail = request.getfixturevalue(source) / "handrail"
    for own in ([], ["-a", "graph:agent"]):
        server.turns += [call("get_time", timezone="Mumbai"), last_result]
        assert "Asia/Kolkata" in run(handrail, "run", "Time in Mumbai?", "-m", "openai:test", *own, cwd=tmp_path)


def test_it_reads_a_file_and_sends_mail_after_a_yes(from_wheel, server, tmp_path, monkeypatch):
    def mail(request):
        return call("send_email", to="lena@example.com", subject="Invoice", body=last_result(request))

    (tmp_path / "invoice.pdf").write_bytes(pdf("Total: 42 EUR"))
    server.turns += [call("read_file", path="invoice.pdf"), mail, "Sent."]
    with smtp_server() as box:
        settings = {"SMTP_URL": box.url, "MAIL_FROM": "me@example.com", "MODEL": "openai:test", "WORKSPACE": tmp_path}
        for name, value in settings.items():
            monkeypatch.setenv(f"HANDRAIL_{name}", str(value))
        run(from_wheel / "handrail", "run", "Mail the total to lena@example.com.", cwd=tmp_path, status=3)
        assert not box.messages
        approval = re.search(r"[0-9a-f]{12}", run(from_wheel / "handrail", "pending", cwd=tmp_path))[0]
        run(from_wheel / "handrail", "approve", approval, cwd=tmp_path)
    assert ["42 EUR" in message.get_content() for message in box.messages] == [True]


def test_only_the_detector_needs_an_extra(from_wheel, tmp_path):
    listed = run(from_wheel / "handrail", "tools", cwd=tmp_path)
    assert "send_email" in listed
    assert re.findall(r"(?m)^(\w+) .*off: (?!Set HANDRAIL_).*extra `(\w+)`", listed) == [("detect_objects", "vision")]


def test_the_source_imports_only_what_is_installed_or_optional(from_wheel, tmp_path):
    """Imports inside functions count too, since most tools load their packages late. The embedded engine must load."""
    code = """
import ast, importlib.util, pathlib, handrail, mistralrs
for path in pathlib.Path(handrail.__file__).parent.rglob("*.py"):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        names = [node.module] if isinstance(node, ast.ImportFrom) else []
        for name in [alias.name for alias in node.names] if isinstance(node, ast.Import) else names:
            top = (name or "handrail").partition(".")[0]
            if not path.with_name(f"{top}.py").exists() and not importlib.util.find_spec(top):
                print(top)
"""
    missing = set(run(from_wheel / "python", "-c", code, cwd=tmp_path).split()) - sys.stdlib_module_names
    extras = "aegra_api fastapi psycopg sqlalchemy anywidget ipywidgets traitlets IPython"
    assert missing <= {*extras.split(), "langchain", "langchain_anthropic", "_typeshed"}


def test_documents_sqlite_and_the_choice_among_many_tools_work(from_wheel, server, tmp_path):
    word("The heron nests in May.").save(tmp_path / "a.docx")
    excel(Birds=[["heron", 7]]).save(tmp_path / "b.xlsx")
    code = """
import sqlite3
from handrail import Agent, tool, tools
sqlite3.connect("shop.db").execute("CREATE TABLE orders (id)")
print(tools.describe_database.using(database_url="sqlite:///shop.db")())
print(tools.search_documents.using(workspace=".", embeddings=Embedder())("heron"))
topics = [f"Paint wall number {number}." for number in range(60)] + ["Convert a currency."]
schemas = [{"name": f"t{n}", "description": text, "parameters": {"type": "object"}} for n, text in enumerate(topics)]
many = [tool(lambda: "", schema=each, risk="read") for each in schemas]
Agent("openai:test", many, max_tools=10).run("100 euros in dollars")
"""
    embedder = """
from langchain_core.embeddings import Embeddings
class Embedder(Embeddings):
    def embed_query(self, text): return [1.0, len(text)]
    def embed_documents(self, texts): return [self.embed_query(text) for text in texts]
"""
    requests = []
    server.turns.append(lambda request: requests.append(request) or "Done.")
    shown = run(from_wheel / "python", "-c", embedder + code, cwd=tmp_path)
    assert all(text in shown for text in ("orders", "[a.docx", "[b.xlsx")) and "embedding" not in shown
    offered = [each["function"]["name"] for each in requests[0]["tools"]]
    assert "t60" in offered and len(offered) <= 10


@pytest.mark.parametrize("platform", ["aarch64-apple-darwin", "x86_64-pc-windows-msvc"])
def test_the_dependencies_have_wheels_for_macos_and_windows(platform):
    extras = [f"--extra={name}" for name in ("anthropic", "notebooks", "postgres", "studio", "vision")]
    target = [f"--python-platform={platform}", "--python-version=3.14", "--only-binary=:all:"]
    command = [program("uv"), "pip", "compile", "--no-python-downloads", "pyproject.toml", *extras, *target]
    env = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "15.0"}
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, env=env)
    assert "\nmistralrs==" in done.stdout, done.stderr
