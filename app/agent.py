"""`Agent`: the graph, with a store behind it and an inbox in front."""

import os
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Mapping
from contextlib import aclosing
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any, Literal, Self

from langgraph.types import Checkpointer
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from handrail.base.errors import InvalidDecision
from handrail.gate.answers import Decision, read_outcome
from handrail.gate.callback import Handing, OnApproval
from handrail.gate.policy.permissions import Permission
from handrail.graph.events import Event, Watcher
from handrail.graph.hosting.thread_lock import exclusive
from handrail.graph.request.tool_selection.catalogue import without_search
from handrail.graph.wiring import Graph, build
from handrail.inbox import Books
from handrail.inputs import Message
from handrail.models.request import Chat
from handrail.options import Options, ToolLike, listed
from handrail.run import Run
from handrail.runner import Opening, Runner, Unset
from handrail.store import Store
from handrail.store.approvals import Approval
from handrail.streaming import arelay, relay
from handrail.tools.definition.source import ToolSource
from handrail.tools.definition.tool import RESULT_LIMIT, AnyTool

Outcome = Literal["happened", "not_happened", "run_again"]


class Agent(Books):
    """A model with tools, which asks a person before a sensitive call.

    Making one contacts no server, loads no model and opens no store.

    Args:
        model: `openai:NAME`, `ollama:NAME`, `anthropic:NAME`, `local`, `local:REPO_OR_FOLDER`, or a
            LangChain chat model. Default: from settings, else a model on this machine.
        tools: Functions declared with `tool`, plain functions, LangChain tools, or servers from `mcp`.
        prompt: The system prompt, in place of a short default.
        store: The path of a SQLite file, `:memory:`, or a PostgreSQL URL. Default: from settings.
        allow: Writes that run unasked: names of tools, or narrower `Permission`s.
        max_steps: Model requests for one message.
        retries: Further attempts after replies in a row that achieved nothing.
        max_result: Characters of a tool's result that reach the model.
        max_tools: Tools in one request; the model can search for the rest. None sends all. Default: by the model.
        context_window: Tokens that the model holds. Default: what its provider reports.
        name: Scopes the agent's inbox and its remembered permissions.
        on_event: Gets the events of every run that is not streamed, those after a decision included.
        on_approval: Is asked about the approvals of every run, those that come up after a decision included.
        expire_after: How long an approval stays valid: seconds, a timedelta, or "2h". Default: from settings.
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
        max_tools: int | Literal["auto"] | None = "auto",
        context_window: int | None = None,
        name: str = "default",
        on_event: Callable[[Event], object] | None = None,
        on_approval: OnApproval | None = None,
        expire_after: float | str | timedelta | None = None,
    ) -> None:
        tools, allow = listed("tools", tools), listed("allow", allow)
        self._options = Options(
            model, tools, prompt, store, allow, max_steps, retries, max_result, context_window, name, on_event,
            on_approval, expire_after, max_tools,
        )  # fmt: skip
        super().__init__(Runner(self._options.kit()))
        self._watcher = Watcher(on_event)

    def __repr__(self) -> str:
        names = [*without_search(self._runner.kit.tools), *map(repr, self.sources)]
        return f"<Agent {self.name!r} with {', '.join(names) or 'no tools'}>"

    @property
    def tools(self) -> list[AnyTool]:
        """The tools that it has now. Reading this starts its MCP servers."""
        return list(without_search(self._runner.kit.now().tools).values())

    @property
    def sources(self) -> list[ToolSource]:
        """Its MCP servers."""
        return list(sources.each) if (sources := self._runner.kit.sources) else []

    def replace(self, **changes: Any) -> Self:
        """A new agent on the same store, with some of the constructor's arguments changed."""
        kit = self._runner.kit
        options = replace(self._options, store=kit.store, tools=(*without_search(kit.tools).values(), *self.sources))
        return type(self)(**vars(options) | changes)

    def compile(self, checkpointer: Checkpointer = None) -> Graph:
        """The plain graph, for Studio or as a subgraph. Its approvals and claims still go to the store."""
        return exclusive(build(self._runner.kit, checkpointer), self._runner.kit)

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
            on_approval: Is asked about each approval as it comes up, in place of the agent's own.
            tool_choice: `auto`, `none`, `required`, a tool's name, or OpenAI's object form. A call is forced once.
            output: A pydantic class. The answer is an instance of it, in `Run.output`.
            context: JSON for the tools' `Context`. It is saved with the thread.
        """
        opening = self._runner.message(message, thread, user, context, tool_choice, output)
        return self._travel(opening, self._handing(on_approval))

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
        opening = self._runner.message(message, thread, user, context, tool_choice, output)
        return await self._atravel(opening, self._handing(on_approval))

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
        handing = self._handing(on_approval)
        while decision := handing.next(run):
            run = yield from relay(partial(self._runner.travel, decision))
        yield run._from(self)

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
        handing = self._handing(on_approval)
        while opening:
            async with aclosing(arelay(partial(self._runner.atravel, opening))) as items:
                async for item in items:
                    if isinstance(item, Run):
                        run = item
                    else:
                        yield item
            opening = await handing.anext(run)
        yield run._from(self)

    def approve(
        self, id: str, args: Mapping[str, Any] | None = None, *, by: str | None = None, always: bool = False
    ) -> Run:
        """Say yes to one call and continue its run. `args` patches the call; `always` remembers its targets."""
        return self._decide(id, partial(_yes, args, by, always))

    async def aapprove(
        self, id: str, args: Mapping[str, Any] | None = None, *, by: str | None = None, always: bool = False
    ) -> Run:
        return await self._adecide(id, partial(_yes, args, by, always))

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

    def settle(self, id: str, outcome: Outcome, *, by: str | None = None) -> Run:
        """Answer the question about a write whose outcome is unknown, and continue its run."""
        return self.decide(id, {"type": read_outcome(outcome), "by": by})

    async def asettle(self, id: str, outcome: Outcome, *, by: str | None = None) -> Run:
        return await self.adecide(id, {"type": read_outcome(outcome), "by": by})

    def decide(self, id: str, decision: Decision | Mapping[str, Any] | bool) -> Run:
        """Any of those above, from a decision in LangChain's form. Its edit replaces the arguments."""
        return self._decide(id, lambda _: decision)

    async def adecide(self, id: str, decision: Decision | Mapping[str, Any] | bool) -> Run:
        return await self._adecide(id, lambda _: decision)

    def resume(self, thread: str) -> Run:
        """Go on after a crash, Ctrl-C, an outage, a limit or an expiry. It approves nothing."""
        return self._travel(self._runner.resumption(thread), self._handing())

    async def aresume(self, thread: str) -> Run:
        return await self._atravel(self._runner.resumption(thread), self._handing())

    def _handing(self, on_approval: OnApproval | None = None) -> Handing:
        return Handing(self._runner, on_approval or self._options.on_approval)

    def _decide(self, id: str, answer: Callable[[Approval], Any]) -> Run:
        handing = self._handing()
        return self._travel(handing.decision(id, answer), handing)

    async def _adecide(self, id: str, answer: Callable[[Approval], Any]) -> Run:
        handing = self._handing()
        return await self._atravel(handing.decision(id, answer), handing)

    def _travel(self, opening: Opening, handing: Handing) -> Run:
        run = self._runner.travel(opening, self._watcher)
        while decision := handing.next(run):
            run = self._runner.travel(decision, self._watcher)
        return run._from(self)

    async def _atravel(self, opening: Opening, handing: Handing) -> Run:
        run = await self._runner.atravel(opening, self._watcher)
        while decision := await handing.anext(run):
            run = await self._runner.atravel(decision, self._watcher)
        return run._from(self)


def _yes(args: Mapping[str, Any] | None, by: str | None, always: bool, approval: Approval) -> dict[str, Any]:
    decision = {"type": "approve", "by": by, "always": always}
    try:
        patched = {**approval.args, **to_jsonable_python({} if args is None else args)}
    except (TypeError, ValueError):
        raise InvalidDecision('args takes the arguments to change, as JSON values: {"eur": 20}.') from None
    return decision | {"type": "edit", "edited_action": {"args": patched}} if args else decision
