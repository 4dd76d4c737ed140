"""One thread at the command line: builds its agent, runs it, asks for decisions and reports the result."""

import secrets
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

from handrail.agent import Agent
from handrail.base.errors import AlreadyDecided, InvalidDecision, UsageError
from handrail.base.settings import MEMORY, Settings
from handrail.cli.display.progress import Progress
from handrail.cli.display.terminal import (
    complain,
    invocation,
    is_interactive,
    one_line,
    out,
    print_json,
    say,
    show_approval,
)
from handrail.cli.input.approval_prompt import ask
from handrail.cli.input.editor import show_changes
from handrail.cli.lookup import config_of, link, load_agent, runner_of, store_of_thread
from handrail.cli.options import EXIT
from handrail.cli.thread_setup import ThreadSetup, restore_environment, setup_of
from handrail.graph.events import Event
from handrail.inputs import as_name, os_user
from handrail.models import providers
from handrail.options import ToolLike
from handrail.run import Run
from handrail.store import Store
from handrail.store.approvals import Approval
from handrail.tools import BUILTIN, builtin, why_off
from handrail.tools.mcp import mcp_servers
from handrail.views import changes
from handrail.views.hints import shell_commands


class Session:
    def __init__(
        self,
        thread: str | None,
        agent: str | None,
        model: str | None,
        *,
        context_window: int | None = None,
        allow: Sequence[str] | None = None,
        as_json: bool = False,
        store: Store | None = None,
        in_chat: bool = False,
    ) -> None:
        """Options that are not given come from the thread's saved setup. `allow` lasts until its next message."""
        self.start_thread(thread)
        self.in_chat = in_chat
        self._left_running: list[str] = []
        self._as_json = as_json
        self._progress = Progress(live=sys.stdout.isatty() and not as_json)
        model = model and providers.anchored(model)
        store = store or store_of_thread(self.thread, agent)
        known = store.threads.find(self.thread)
        saved: ThreadSetup = setup_of(self.thread, known) if known and (known.setup or not agent) else {}
        if saved and agent and not saved["agent"]:
            raise UsageError(f"Thread {self.thread} belongs to the built-in agent. Leave out -a.")
        if agent:
            saved = saved | {"agent": agent, "folder": str(Path.cwd())}
        elif saved:
            restore_environment(saved)

        settings, spec = Settings.load(), saved.get("agent")
        if not context_window and model in (None, saved.get("model")):  # another model has another length
            context_window = saved.get("context_window")
        model = model or saved.get("model")
        allow = list(saved.get("allow", ()) if allow is None else allow)
        self._is_users_agent = bool(spec)
        if spec:
            own = load_agent(spec)
            changes: dict[str, Any] = {"model": model} if model else {}
            changes |= {"context_window": context_window} if context_window else {}
            self.agent = own.replace(
                **changes, allow=[*config_of(own).toolset.allow, *allow], on_event=partial(self._forward_event, own)
            )
            link(config_of(own).store)
        else:
            model = model or providers.anchored(settings.model or providers.default_model())
            tools: list[ToolLike] = [*builtin(settings), *mcp_servers(settings=settings)]
            context_window = context_window or settings.context_window
            self.agent = Agent(
                model, tools, store=store, allow=allow, context_window=context_window, on_event=self._progress
            )
        self.store = config_of(self.agent).store
        self.is_persistent = self.store.database.location != MEMORY
        setup: ThreadSetup = {
            "agent": spec,
            "model": model,
            "context_window": context_window,
            "allow": allow,
            "folder": str(Path.cwd()),
            "workspace": str(settings.workspace) if settings.workspace else None,
            "mcp_config": str(settings.mcp_config) if settings.mcp_config else None,
            "config": str(settings.config) if settings.config else None,
        }
        runner_of(self.agent).setup = dict(setup)

    def start_thread(self, thread: str | None = None) -> None:
        self.thread = as_name("thread", thread) if thread else secrets.token_hex(6)

    def drive(self, start: Callable[[], Run]) -> int:
        """Call `start`, and ask about each approval if there is a terminal. Return the exit code."""
        interactive = is_interactive() and not self._as_json
        try:
            run = self._with_progress(start)
            while interactive and run.pending and (decided := self._ask(run)):
                run = decided
        except KeyboardInterrupt:
            calls = self.store.calls.of_thread(self.thread)
            self._left_running = [call.tool for call in calls if call.status == "running"]
            for tool in self._left_running:
                fate = "and goes on until you leave" if self.in_chat else "so it may have happened"
                say(f"{tool} had started, {fate}.", "yellow")
            known = self.store.threads.find(self.thread) and (self.is_persistent or self.in_chat)
            say(f"Stopped. To go on: {self._resume_command()}" if known else "Stopped.", "yellow")
            return EXIT["stopped"]
        else:
            self._report(run, shown=interactive)
            return EXIT[run.status]
        finally:
            self._progress.reset()

    def send(self, message: Any) -> Run:
        """Run a message. The login goes on record, since nobody may approve their own call that needs approvers."""
        if login := os_user():
            self.store.marks.add(self.thread, login, "requester", login)
        return self.agent.run(message, thread=self.thread)

    def decide(self, approval: Approval, decision: dict[str, Any]) -> Run:
        show_changes(approval, decision)
        self._progress.decided(approval, edited="edited_action" in decision)
        return self.agent.decide(approval.id, decision | {"by": os_user()})

    def require_tool(self, name: str) -> None:
        """Raise `UsageError` if a built-in tool is off here. A thread saves no address that may hold a password."""
        if not self._is_users_agent and name not in (gate := config_of(self.agent).current()).tools:
            reasons = [why_off(tool, Settings.load()) for tool in BUILTIN if tool.name == name] or [*gate.problems]
            raise UsageError(" ".join([f"{name} is off here, so the approval stays open.", *filter(None, reasons)]))

    def _with_progress(self, work: Callable[[], Run]) -> Run:
        with self._progress.display(), redirect_stdout(sys.stderr):  # what a tool prints is no part of the answer
            while self._left_running and self.store.leases.is_held(self.thread):  # by a write that outlived Ctrl-C
                time.sleep(0.1)
            self._left_running = []
            return work()

    def _resume_command(self) -> str:
        return "/resume" if self.in_chat else invocation("resume", self.thread)

    def _forward_event(self, own: Agent, event: Event) -> None:
        self._progress(event)
        if on_event := own._options.on_event:
            on_event(event)

    def _ask(self, run: Run) -> Run | None:
        for approval in run.pending:
            while decision := ask(approval):
                try:
                    return self._with_progress(partial(self.decide, approval, decision))
                except AlreadyDecided:
                    if not (closed := self.store.approvals.get(approval.id)).closed_by_itself:
                        raise
                    expired = "The approval expired before your answer, so its call does not run."
                    say(expired if closed.status == "expired" else f"{closed.tool} has ended meanwhile.", "red")
                    return self._with_progress(partial(self.agent.resume, self.thread))
                except InvalidDecision as error:
                    complain(str(error))
        return None

    def _report(self, run: Run, *, shown: bool) -> None:
        if self._as_json:
            print_json(run.to_dict())
        elif run.status == "done" and not self._progress.answered:
            out(run.text)
        for label, call in () if self._as_json else changes.summary(run):
            say(one_line(f"{label}: {call}" if call else label), "green" if label == changes.CHANGED else "dim")
        if run.pending and self.in_chat:
            say("Waiting. /resume asks again.")
            return
        for approval in run.pending:
            if not shown:
                show_approval(approval)
            if not self.is_persistent:
                say("Not run. The store is :memory:, so it can only be approved at a terminal, in this process.")
                continue
            commands, lead = shell_commands(approval), "Waiting."
            for label, words in commands.items():
                say(f"{lead:<9}{label + ':':<{max(map(len, commands)) + 2}}{invocation(*words)}")
                lead = ""
        if run.error:
            say(f"{'Limit' if run.status == 'limit' else 'Error'}: {run.error}", "red")
            if run.resumable:
                say(f"To try again: {self._resume_command()}", "dim")
        elif run.status == "done" and sys.stderr.isatty() and not self.in_chat:
            say(f"thread {run.thread}", "dim")
