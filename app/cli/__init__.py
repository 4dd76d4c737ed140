"""The command line. Its commands import LangGraph and providers only when they need them."""

import io
import logging
import sys

import click

from handrail.cli.commands.chat import chat
from handrail.cli.commands.decide import approve, reject, respond, settle
from handrail.cli.commands.doctor import doctor
from handrail.cli.commands.evaluate import eval
from handrail.cli.commands.listings import pending, tools
from handrail.cli.commands.loaded import loaded, unload
from handrail.cli.commands.log import log
from handrail.cli.commands.login import login
from handrail.cli.commands.permissions import allow, delete, permissions, revoke
from handrail.cli.commands.run import resume, run
from handrail.cli.commands.serve import serve, token
from handrail.cli.display.terminal import LogHandler
from handrail.cli.options import config_option
from handrail.cli.shell_completion import completion


@click.group(
    commands=[
        *(run, chat, pending, approve, reject, respond, settle, resume, log, delete),
        *(tools, login, allow, permissions, revoke, loaded, unload, doctor, eval, serve, token, completion),
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit codes: 0 done, 1 failed, 2 usage, 3 waiting, 4 limit, 130 stopped by Ctrl-C.",
)
@click.version_option(package_name="handrail")
@config_option
def cli() -> None:
    """An agent that uses tools, and asks before it acts."""


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a narrow code page must not lose an answer
    logger = logging.getLogger("handrail")
    logger.addHandler(LogHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    cli(prog_name="handrail")
