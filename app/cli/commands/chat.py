"""`handrail chat`."""

import re
import sys
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from handrail.base.errors import HandrailError, ThreadBusy, ThreadWaiting, UsageError
from handrail.cli.display.terminal import complain, invocation, is_interactive, paragraph, say
from handrail.cli.options import EXIT, allow_option, command, model_options, thread_option

if TYPE_CHECKING:
    from handrail.cli.session import Session
    from handrail.run import Run

_COMMANDS = {
    "/resume": "Go on after a stop, or ask again what is waiting",
    "/new": "Start another thread",
    "/help": "Show this",
    "/exit": "Leave",
}
_KEYS = {
    "Alt-Enter": "A new line",
    "Up, Ctrl-R": "Earlier messages",
    "Ctrl-X Ctrl-E": "Write the message in your editor",
    "Ctrl-C": "Stop the run, or clear the line",
    "Ctrl-D": "Leave",
}


@command
@model_options
@thread_option
@allow_option
def chat(**options: Any) -> int:
    """Talk to the agent."""
    from handrail.cli.session import Session

    return _Chat(Session(**options, in_chat=is_interactive())).loop()


class _Chat:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self._exit_code = EXIT["done"]
        self._read_line: Callable[[], str | None] = _piped_line
        if session.in_chat:
            from handrail.cli.input.line_editor import Prompt
            from handrail.store.chat_history import recall

            self._read_line = Prompt("> ", recall(), _COMMANDS).read

    def loop(self) -> int:
        session = self._session
        say(f"Thread {session.thread}.{' /help for help, Ctrl-D to leave.' * session.in_chat}", "dim")
        if session.in_chat and session.store.approvals.blocking(session.thread):
            self._handle("/resume")
        while True:
            try:
                line = self._read_line()
                if line is None or line.strip() in ("/exit", "/quit", "exit", "quit"):
                    break
                self._handle(line)
            except KeyboardInterrupt:
                self._exit_code = self._exit_code if session.in_chat else EXIT["stopped"]
            if self._exit_code == EXIT["stopped"] and not session.in_chat:  # or the next piped line would start
                break
        self._show_how_to_return()
        return self._exit_code

    def _handle(self, line: str) -> None:
        session, text = self._session, line.strip()
        if text == "/resume" and not session.store.threads.find(session.thread):
            say("There is nothing to resume yet.")
        elif text == "/resume":
            self._run(partial(session.agent.resume, session.thread), is_message=False)
        elif text == "/new":
            self._show_how_to_return()
            session.start_thread()
            say(f"Thread {session.thread}.", "dim")
        elif text == "/help":
            for name, meaning in (_COMMANDS | _KEYS).items():
                say(paragraph(meaning, f"{name:<15}"))
        elif re.fullmatch("/[a-z]+", text):
            say(f"There is no command {text}. Choose from: {', '.join(_COMMANDS)}.", "red")
        elif text:
            if session.in_chat and session.is_persistent and not line.startswith(" "):
                from handrail.store.chat_history import remember

                remember(session.thread, text)
            self._run(partial(session.send, text))

    def _run(self, start: Callable[[], "Run"], *, is_message: bool = True) -> None:
        try:
            self._exit_code = self._session.drive(start)
        except HandrailError as error:
            self._exit_code = EXIT["waiting" if isinstance(error, ThreadWaiting) else "failed"]
            refused = is_message and isinstance(error, ThreadWaiting | ThreadBusy)
            complain(
                f"Your message was not sent. {error} /resume shows what is open." if refused else f"Error: {error}"
            )

    def _show_how_to_return(self) -> None:
        session = self._session
        if session.in_chat and session.is_persistent and session.store.threads.find(session.thread):
            say(f"To come back: {invocation('chat', '-t', session.thread)}", "dim")


def _piped_line() -> str | None:
    from handrail.base.decoding import decode

    if not sys.stdin or not (line := sys.stdin.buffer.readline()):
        return None
    if (decoded := decode(line)) is None:
        raise UsageError("What was piped in is not text in UTF-8.")
    return decoded.text.removeprefix("\ufeff")
