"""Every text that Handrail writes for a model: one `string.Template` file each."""

from functools import cache
from importlib.resources import files
from string import Template


def render(template: str, /, **values: object) -> str:
    """Fill in the template at a path such as `feedback/unknown_tool`."""
    return _load(template).substitute(values)


@cache
def _load(name: str) -> Template:
    return Template(files(__name__).joinpath(f"{name}.txt").read_text(encoding="utf-8").rstrip("\n"))
