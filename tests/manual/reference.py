"""Generates the manual's reference from docstrings, click's help, the fields of `Settings` and the built-in tools.

Run `uv run python tests/manual/reference.py` after changing any of those. A page shows a docstring's first paragraph
and its `Args`, so details belong in later paragraphs.
"""

import ast
import inspect
import re
import textwrap
from dataclasses import fields, is_dataclass
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import get_args

import click
import docstring_parser
from pydantic import BaseModel

import handrail
from handrail.cli import cli
from handrail.inbox import Inbox
from handrail.requests import Unset
from handrail.tools import BUILTIN, Risk

DOCS = Path(__file__).parents[2] / "docs"
GENERATED = re.compile(r"(?<=<!-- generated -->\n).*(?=<!-- /generated -->)", re.DOTALL)
SECTIONS = "Agent Gate tool Context Effect Approvers Cap Permission Budget mcp Run Approval Decision Entry"
SECTIONS += " Call Step Usage Thread Grant"
FUNCTIONS = {
    "handrail": "chat_model untrusted image skills mcp_servers",
    "handrail.tools": "builtin user_folder",
    "handrail.testing": "ScriptedModel call",
    "handrail.evaluation": "evaluate load_cases check",
    "handrail.views": "draw",
    "handrail.server.auth": "signed_in",
}
INTERNAL = {"wrap_tool_call", "trace_policy", "of", "closed_by_itself", "require_open", "decided_by"}
INTERNAL |= {"asked_in", "decided_in", "sequence", "source", "shape", "setup", "position"}


class Placeholder:
    def __repr__(self):
        return "..."


def summary(thing):
    return " ".join((inspect.getdoc(thing) or "").split("\n\n")[0].split())


def signature(name, function):
    """Without annotations, `self`, and the `deps` and `config` options."""

    def shown(parameter):
        default = Placeholder() if isinstance(parameter.default, Unset) else parameter.default
        return parameter.replace(annotation=parameter.empty, default=default)

    parameters = [p for p in inspect.signature(function).parameters.values() if p.name not in ("self", "options")]
    return f"`{name}{inspect.Signature([shown(parameter) for parameter in parameters])}`"


def arguments(function, indent=""):
    described = docstring_parser.parse(inspect.getdoc(function) or "", docstring_parser.Style.GOOGLE).params
    return [f"{indent}- `{each.arg_name}`: {' '.join(each.description.split())}" for each in described]


def own_classes(kind):
    return [each for each in kind.__mro__ if each.__module__.startswith("handrail")]


def field_docs(kind):
    """The string below each field, which Python does not keep at run time."""
    bodies = [ast.parse(textwrap.dedent(inspect.getsource(each))).body[0].body for each in own_classes(kind)]
    return {
        field.target.id: " ".join(below.value.value.split())
        for body in bodies
        for field, below in pairwise(body)
        if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr)
    }


def members(kind):
    """The documented methods and properties that this class itself defines."""
    lines = []
    for name, member in vars(kind).items():
        if name.startswith("_") or name in INTERNAL:
            continue
        if isinstance(member, property) and member.__doc__:
            lines.append(f"- `{name}`: {summary(member)}")
        elif inspect.isfunction(member) and member.__doc__:
            lines += [f"- {signature(name, member)}: {summary(member)}", *arguments(member, "  ")]
    return lines


def section(name):
    thing = getattr(handrail, name)
    names = [field.name for field in fields(thing) if field.init] if is_dataclass(thing) else []
    names = list(thing.model_fields) if isinstance(thing, type) and issubclass(thing, BaseModel) else names
    names = [each for each in names if each not in INTERNAL and not each.startswith("_")]
    if names:
        docs = field_docs(thing)
        head = f"{summary(thing)} Its fields are {', '.join(f'`{each}`' for each in names)}."
        lines = arguments(thing) + [f"- `{each}`: {docs[each]}" for each in names if each in docs]
        lines += [line for kind in own_classes(thing) for line in members(kind)]
        return [f"## {name}", head, "\n".join(lines)]
    head = summary(thing) if name == "tool" else f"{signature(name, thing)}\n\n{summary(thing)}"
    methods = ["### Its properties and methods", "\n".join(members(thing))] if name in ("Agent", "Gate") else []
    return [f"## {name}", head, "\n".join(arguments(thing)), *methods]


def api():
    parts = []
    for name in SECTIONS.split():
        parts += section(name)
        if name == "Gate":
            parts += ["## Methods of both Agent and Gate", summary(Inbox), "\n".join(members(Inbox))]
    functions = []
    for module, names in FUNCTIONS.items():
        for name in names.split():
            thing = getattr(import_module(module), name)
            path = name if module == "handrail" else f"{module}.{name}"
            functions.append(
                f"- {signature(path, thing.__init__ if isinstance(thing, type) else thing)}: {summary(thing)}"
            )
    public = [getattr(handrail, name) for name in handrail.__all__]
    errors = [f"- `{e.__name__}`: {summary(e)}" for e in public if isinstance(e, type) and issubclass(e, Exception)]
    return "\n\n".join(
        filter(None, [*parts, "## Other functions", "\n".join(functions), "## Errors", "\n".join(errors)])
    )


def commands():
    lines = []
    for name, command in cli.commands.items():
        usage = " ".join(["handrail", name, *command.collect_usage_pieces(click.Context(command))[1:]])
        options = ["/".join(p.opts) for p in command.params if isinstance(p, click.Option)]
        listed = ", ".join(f"`{each}`" for each in options if each not in ("-a/--agent", "--config"))
        text = " ".join(inspect.cleandoc(command.help).split("\n\n")[0].split())
        lines.append(f"- `{usage}`: {text}" + (f" Options: {listed}." if listed else ""))
    return "\n".join(lines)


def settings():
    described = handrail.Settings.model_fields.items()
    return "\n".join(f"- `HANDRAIL_{name.upper()}`: {field.description}" for name, field in described)


def tools():
    """One table row for each package of built-in tools."""
    families = {}
    for each in BUILTIN:
        family = each.run.function.__module__.split(".")[3]
        shown = f"`{each.name}({', '.join(each.arguments.schema.get('properties', ()))})`"
        families.setdefault(family, {risk: [] for risk in get_args(Risk)})[each.risk].append(shown)
    rows = [
        f"| [{family}](../tools/builtin/{family}/__init__.py) | {' | '.join(map(', '.join, by_risk.values()))} |"
        for family, by_risk in families.items()
    ]
    return "\n".join(["| Package | Reads | Writes | Destructive |", "|---|---|---|---|", *rows, ""])


PAGES = {"api.md": api, "tools.md": tools, "command-line.md": commands, "settings.md": settings}


def regenerated(page):
    return GENERATED.sub(lambda _: f"{PAGES[page]()}\n", (DOCS / page).read_text("utf-8"))


if __name__ == "__main__":
    for page in PAGES:
        (DOCS / page).write_text(regenerated(page), "utf-8")
