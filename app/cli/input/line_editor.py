"""Reads text with line editing. It keeps keys that were typed ahead, so it must not read a yes or no."""

import sys
from collections.abc import Iterable

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.filters import is_searching
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.input.typeahead import clear_typeahead
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.output import create_output
from prompt_toolkit.shortcuts import CompleteStyle

_keys = KeyBindings()


@_keys.add("enter", filter=~is_searching)
def _send(event: KeyPressEvent) -> None:
    """Submit, unless more keys are queued: then Enter is part of a paste that the terminal has not marked."""
    if any(press.data and press.key != Keys.CPRResponse for press in event.key_processor.input_queue):
        event.current_buffer.insert_text("\n")
    else:
        event.current_buffer.validate_and_handle()


@_keys.add("escape", "enter")
def _new_line(event: KeyPressEvent) -> None:
    event.current_buffer.insert_text("\n")


class Prompt:
    def __init__(self, label: str, history: Iterable[str] = (), commands: Iterable[str] = ()) -> None:
        output = create_output(sys.stderr)
        # Asking the terminal where its cursor is stalls on those that do not answer, and no menu needs to know.
        output.enable_cpr = False  # type: ignore[attr-defined]
        self._session: PromptSession[str] = PromptSession(
            label,
            multiline=True,
            prompt_continuation=lambda width, line, wrapped: "" if wrapped else "  ",
            history=InMemoryHistory(list(history)),
            completer=WordCompleter(list(commands), sentence=True),
            complete_style=CompleteStyle.READLINE_LIKE,
            key_bindings=_keys,
            enable_open_in_editor=True,
            enable_suspend=True,
            output=output,
        )

    def read(self) -> str | None:
        """Return the text, or None after Ctrl-D."""
        try:
            return self._session.prompt()
        except EOFError:
            return None

    def drop_type_ahead(self) -> None:
        clear_typeahead(self._session.input)
