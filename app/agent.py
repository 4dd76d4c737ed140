"""`Agent`: the graph, with a store behind it and an inbox in front."""

import inspect
import os
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Mapping
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from typing import Any, Self

from langgraph.types import Checkpointer
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from handrail.base.background import block_on, off_loop
from handrail.base.errors import InvalidDecision
from handrail.graph.answers import Decision
from handrail.graph.events import Event, Watcher
from handrail.graph.policy import Permission
from handrail.graph.wiring import Graph, build
from handrail.inputs import Message
from handrail.models.request import Chat
from handrail.options import Options, ToolLike, listed
from handrail.run import Run
from handrail.runner import Opening, Runner, Unset
from handrail.store import Store
from handrail.store.approvals import Approval
from handrail.streaming import arelay, relay
from handrail.tools.core import RESULT_LIMIT, AnyTool

OnApproval = Callable[[Approval], Any]
"""Returns True, False or a `Decision`; or None, to leave the approval open. It may be async."""


class Agent:
    """A model with tools, which asks a person before a sensitive call.

    Making one contacts no server, loads no model and opens no store.

    Args:
        model: `openai:NAME`, `ollama:NAME`, `anthropic:NAME`, `local`, `local:REPO_OR_FOLDER`, or a
            LangChain chat model. Default: from settings, else a model on this machine.
        tools: Functions declared with `tool`, plain functions, or LangChain tools.
        prompt: The system prompt, in place of a short default.
        store: The path of a SQLite file, or `:memory:`. Default: from settings.
        allow: Writes that run unasked: names of tools, or narrower `Permission`s.
        max_steps: Model requests for one message.
        retries: Further attempts after replies in a row that achieved nothing.
        max_result: Characters of a tool's result that reach the model.
        context_window: Tokens that the model holds. Default: what its provider reports.
        name: Scopes the agent's inbox and its remembered permissions.
        on_event: Gets the events of every run that is not streamed, those after a decision included.
    """

    def __init__(
        self,
        model: str | Chat | None = None,
        tools: Iterable[ToolLike] = (),
        *,
        prompt: str | None = None,
        store: str | os.PathLike[str] | Store | None = None,
        allow: Iterable[str | Permission] = (),
        max_steps: int = 50,
        retries: int = 3,
        max_result: int = RESULT_LIMIT,
        context_window: int | None = None,
        name: str = "default",
        on_event: Callable[[Event], object] | None = None,
    ) -> None:
        tools, allow = listed("tools", tools), listed("allow", allow)
        self._options = Options(
            model, tools, prompt, store, allow, max_steps, retries, max_result, context_window, name, on_event
        )
        self._runner = Runner(self._options.kit())
        self._watcher = Watcher(on_event)

    def __repr__(self) -> str:
        return f"<Agent {self.name!r} with {', '.join(self._runner.kit.tools) or 'no tools'}>"

    @property
    def name(self) -> str:
        return self._options.name

    @property
    def tools(self) -> list[AnyTool]:
        return list(self._runner.kit.tools.values())

    def replace(self, **changes: Any) -> Self:
        """A new agent on the same store, with some of the constructor's arguments changed."""
        options = replace(self._options, store=self._runner.kit.store, tools=tuple(self.tools))
        return type(self)(**vars(options) | changes)

    def compile(self, checkpointer: Checkpointer = None) -> Graph:
        """The plain graph, for Studio or as a subgraph. Its approvals and claims still go to the store."""
        return build(self._runner.kit, checkpointer)

    def run(
        self,
        message: Message,
        *,
        thread: str | None = None,
        user: str | Unset | None = Unset.UNSET,
        on_approval: OnApproval | None = None,
        tool_choice: str | Mapping[str, Any] | None = None,
        output: type[BaseModel] | None = None,
        context: Any = None,
    ) -> Run:
        """Work on a message until it is answered, a call needs a person, or the run cannot go on.

        Args:
            thread: Continues that thread, or starts one with that id.
            user: Whom the thread belongs to. Left out, it stays as it is.
            on_approval: Is asked about each approval as it comes up.
            tool_choice: `auto`, `none`, `required`, a tool's name, or OpenAI's object form. A call is forced once.
            output: A pydantic class. The answer is an instance of it, in `Run.output`.
            context: JSON for the tools' `Context`. It is saved with the thread.
        """
        run = self._travel(self._runner.message(message, thread, user, context, tool_choice, output))
        asked: set[str] = set()
        while decision := self._ask(run, on_approval, asked):
            run = self._travel(decision)
        return run

    async def arun(
        self,
        message: Message,
        *,
        thread: str | None = None,
        user: str | Unset | None = Unset.UNSET,
        on_approval: OnApproval | None = None,
        tool_choice: str | Mapping[str, Any] | None = None,
        output: type[BaseModel] | None = None,
        context: Any = None,
    ) -> Run:
        run = await self._atravel(self._runner.message(message, thread, user, context, tool_choice, output))
        asked: set[str] = set()
        while decision := await self._aask(run, on_approval, asked):
            run = await self._atravel(decision)
        return run

    def stream(
        self,
        message: Message,
        *,
        thread: str | None = None,
        user: str | Unset | None = Unset.UNSET,
        on_approval: OnApproval | None = None,
        tool_choice: str | Mapping[str, Any] | None = None,
        output: type[BaseModel] | None = None,
        context: Any = None,
    ) -> Generator[Event | Run, None, None]:
        """As `run`, but yields text, call and result events, and last the `Run`."""
        opening = self._runner.message(message, thread, user, context, tool_choice, output)
        run = yield from relay(partial(self._runner.travel, opening))
        asked: set[str] = set()
        while decision := self._ask(run, on_approval, asked):
            run = yield from relay(partial(self._runner.travel, decision))
        yield run

    async def astream(
        self,
        message: Message,
        *,
        thread: str | None = None,
        user: str | Unset | None = Unset.UNSET,
        on_approval: OnApproval | None = None,
        tool_choice: str | Mapping[str, Any] | None = None,
        output: type[BaseModel] | None = None,
        context: Any = None,
    ) -> AsyncGenerator[Event | Run, None]:
        opening: Opening | None = self._runner.message(message, thread, user, context, tool_choice, output)
        asked: set[str] = set()
        while opening:
            async with aclosing(arelay(partial(self._runner.atravel, opening))) as items:
                async for item in items:
                    if isinstance(item, Run):
                        run = item
                    else:
                        yield item
            opening = await self._aask(run, on_approval, asked)
        yield run

    def pending(self, *, user: str | None = None) -> list[Approval]:
        """This agent's open approvals, oldest first, from any process."""
        return self._runner.kit.store.approvals.pending(agent=self.name, user=user)

    async def apending(self, *, user: str | None = None) -> list[Approval]:
        return await off_loop(partial(self.pending, user=user))

    def approve(
        self, id: str, args: Mapping[str, Any] | None = None, *, by: str | None = None, always: bool = False
    ) -> Run:
        """Say yes to one call and continue its run. `args` patches the call; `always` remembers its targets."""
        return self._travel(self._runner.decision(id, partial(_yes, args, by, always)))

    async def aapprove(
        self, id: str, args: Mapping[str, Any] | None = None, *, by: str | None = None, always: bool = False
    ) -> Run:
        return await self._atravel(self._runner.decision(id, partial(_yes, args, by, always)))

    def reject(self, id: str, reason: str | None = None, *, by: str | None = None) -> Run:
        """Say no to one call and continue its run. The model is told the reason."""
        return self.decide(id, {"type": "reject", "message": reason, "by": by})

    async def areject(self, id: str, reason: str | None = None, *, by: str | None = None) -> Run:
        return await self.adecide(id, {"type": "reject", "message": reason, "by": by})

    def respond(self, id: str, text: str, *, by: str | None = None) -> Run:
        """Give the call's result yourself, without running it, and continue its run."""
        return self.decide(id, {"type": "respond", "message": text, "by": by})

    async def arespond(self, id: str, text: str, *, by: str | None = None) -> Run:
        return await self.adecide(id, {"type": "respond", "message": text, "by": by})

    def decide(self, id: str, decision: Decision | Mapping[str, Any] | bool) -> Run:
        """Any of the three above, from a decision in LangChain's form. Its edit replaces the arguments."""
        return self._travel(self._answer(id, decision))

    async def adecide(self, id: str, decision: Decision | Mapping[str, Any] | bool) -> Run:
        return await self._atravel(self._answer(id, decision))

    def resume(self, thread: str) -> Run:
        """Go on after a crash, Ctrl-C, an outage or a limit. It approves nothing."""
        return self._travel(self._runner.resumption(thread))

    async def aresume(self, thread: str) -> Run:
        return await self._atravel(self._runner.resumption(thread))

    def get(self, thread: str) -> Run:
        """Where a thread stands. Nothing runs."""
        return self._runner.get(thread)

    async def aget(self, thread: str) -> Run:
        return await off_loop(partial(self.get, thread))

    def _travel(self, opening: Opening) -> Run:
        return self._runner.travel(opening, self._watcher)

    async def _atravel(self, opening: Opening) -> Run:
        return await self._runner.atravel(opening, self._watcher)

    def _answer(self, id: str, answer: object) -> Opening:
        return self._runner.decision(id, lambda _: answer)

    def _ask(self, run: Run, on_approval: OnApproval | None, asked: set[str]) -> Opening | None:
        while on_approval and (approval := _unasked(run, asked)):
            if inspect.isawaitable(answer := on_approval(approval)):
                answer = block_on(answer)
            if answer is not None:
                return self._answer(approval.id, answer)
        return None

    async def _aask(self, run: Run, on_approval: OnApproval | None, asked: set[str]) -> Opening | None:
        while on_approval and (approval := _unasked(run, asked)):
            if inspect.isawaitable(answer := on_approval(approval)):
                answer = await answer
            if answer is not None:
                return self._answer(approval.id, answer)
        return None


def _unasked(run: Run, asked: set[str]) -> Approval | None:
    """The next approval that `on_approval` has not seen. It counts as seen from now on."""
    if approval := next((approval for approval in run.pending if approval.id not in asked), None):
        asked.add(approval.id)
    return approval


def _yes(args: Mapping[str, Any] | None, by: str | None, always: bool, approval: Approval) -> dict[str, Any]:
    decision = {"type": "approve", "by": by, "always": always}
    try:
        patched = {**approval.args, **to_jsonable_python({} if args is None else args)}
    except (TypeError, ValueError):
        raise InvalidDecision('args takes the arguments to change, as JSON values: {"eur": 20}.') from None
    return decision | {"type": "edit", "edited_action": {"args": patched}} if args else decision
