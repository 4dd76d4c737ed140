"""Shows a run's events: calls and results on stderr, and on a terminal the answer as it is written."""

from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from handrail.base.text import call_line
from handrail.cli.display.terminal import one_line, say
from handrail.graph.events import Event
from handrail.store.approvals import Approval

if TYPE_CHECKING:
    from handrail.cli.display.screen import Screen


class Progress:
    def __init__(self, *, live: bool) -> None:
        self._screen: Screen | None = None
        if live:
            from handrail.cli.display import screen

            self._screen = screen.Screen()
        self._running: dict[str, str] = {}
        self._edited: set[str] = set()
        self._parallel = False
        self.answered = False
        """Whether the latest reply's text has been shown."""

    def display(self) -> AbstractContextManager[None]:
        return self._screen.display() if self._screen else nullcontext()

    def reset(self) -> None:
        self.answered = False
        self._running.clear()
        self._show_activity()

    def decided(self, approval: Approval, *, edited: bool) -> None:
        """Show a decided call as running. Its `call` event may have gone to another process."""
        self._running[approval.call] = approval.tool
        if edited:
            self._edited.add(approval.call)
        self._show_activity()

    def __call__(self, event: Event) -> None:
        if event["type"] in ("reasoning", "progress"):
            return
        screen = self._screen
        self.answered = bool(screen) and event["type"] == "text"
        if event["type"] == "text":
            if screen:
                screen.write(event["text"])
            return
        printed = screen and screen.end_text(discard=event["type"] == "restart")
        if event["type"] == "restart" and printed:
            say("The text above is withdrawn. The reply starts again.", "yellow")
        elif event["type"] == "call":
            self._parallel = bool(self._running)
            self._running[event["id"]] = event["tool"]
            say(one_line(f"→ {call_line(event['tool'], event['args'])}"), "cyan")
        elif event["type"] == "result":
            self._running.pop(event["id"], None)
            prefix = f"{event['tool']}: " if self._parallel else ""
            status = "" if event["status"] == "done" else f"{event['status']}: "
            result = event["result"]
            if event["id"] in self._edited:  # the first line tells the model what the person has just typed
                result = result.partition("\n")[2] or result
            if event["status"] == "rejected":  # the rest is advice for the model
                status, result = "rejected", ""
            say(one_line(f"← {prefix}{status}{result}"), "red" if status else "dim")
        self._show_activity()

    def _show_activity(self) -> None:
        if self._screen:
            self._screen.activity = ", ".join(dict.fromkeys(self._running.values()))
