"""`Agent`: runs the graph on a store, and takes the decisions on its approvals."""

import os
import secrets
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Mapping
from contextlib import aclosing
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any, Literal, Self, Unpack

from langchain_core.runnables import RunnableConfig
from langgraph.store.base import BaseStore
from langgraph.types import Checkpointer
from typing_extensions import TypeForm

from handrail.agent_tool import agent_tool
from handrail.base.background import off_loop
from handrail.base.errors import UsageError
from handrail.gate.answers import Decision
from handrail.gate.callback import ApprovalCallback, OnApproval
from handrail.gate.policy.approvers import Roles
from handrail.gate.policy.permissions import Permission
from handrail.graph.budget import Budget
from handrail.graph.config import Prompt
from handrail.graph.events import Event, Watcher
from handrail.graph.hosting.thread_lock import with_thread_lock
from handrail.graph.request.reply_requirements import parse_tool_choice
from handrail.graph.request.tool_selection.catalogue import without_search
from handrail.graph.state import Input
from handrail.graph.wiring import Graph, build
from handrail.inbox import Inbox
from handrail.inputs import Message, as_context, as_messages, as_name, as_output
from handrail.models.request import Chat
from handrail.options import AgentOptions, ToolLike, as_tuple
from handrail.requests import Decide, NewMessage, Resume, RunOptions, RunRequest, Unset
from handrail.run import Run
from handrail.run_config import run_config
from handrail.run_data import Output, Usage
from handrail.runner import Runner
from handrail.store import Store
from handrail.store.approvals import Approval
from handrail.streaming import astream_events, stream_events
from handrail.tools.definition.context import Deps
from handrail.tools.definition.source import ToolSource
from handrail.tools.definition.tool import RESULT_LIMIT, AnyTool

_TEXT: Any = None
"""The default `output`. With `TypeForm[…] | None`, mypy would read `A | B` as a value and not as a type."""


class Agent(Inbox[Run, Deps]):
    """A model with tools, which asks a person before a sensitive call.

    Making one contacts no server, loads no model and opens no store.

    Args:
        model: `openai:NAME`, `ollama:NAME`, `anthropic:NAME`, `local`, `local:REPO_OR_FOLDER`, or a
            LangChain chat model. Default: from settings, else a model on this machine.
        tools: Functions declared with `tool`, plain functions, LangChain tools, or servers from `mcp`.
        prompt: The system prompt, in place of a short default: text, or a function of the `Context`.
        store: The path of a SQLite file, `:memory:`, or a PostgreSQL URL. Default: from settings.
        allow: Writes that run unasked: names of tools, or narrower `Permission`s.
        max_steps: Model requests for one message.
        retries: Further attempts after replies in a row that achieved nothing.
        max_result: Characters of a tool's result that reach the model.
        max_tools: Tools in one request; the model can search for the rest. None sends all. Default: by the model.
        context_window: Tokens that the model holds. Default: what its provider reports.
        name: Scopes the agent's inbox and its remembered permissions.
        roles: Who is in each role that a tool's `Approvers` names: a mapping to names, or a function of a name.
        deps: Any object, for `Context.deps`. It is never stored, so each process gives its own.
        memory: A LangGraph store, which tools get from `ToolRuntime`, `InjectedStore` or `get_store()`.
        budget: The tokens or dollars that one message may use, sub-agents included.
        on_event: Gets the events of every run that is not streamed, those after a decision included.
        on_approval: Is asked about the approvals of every run, those that come up after a decision included.
        expire_after: How long an approval stays valid: seconds, a timedelta, or "2h". Default: from settings.
    """

    def __init__(
        self,
        model: str | Chat | None = None,
        tools: Iterable[ToolLike] = (),
        *,
        prompt: Prompt[Deps] | None = None,
        store: str | os.PathLike[str] | Store | None = None,
        allow: Iterable[str | Permission] = (),
        max_steps: int = 50,
        retries: int = 3,
        max_result: int = RESULT_LIMIT,
        max_tools: int | Literal["auto"] | None = "auto",
        context_window: int | None = None,
        name: str = "default",
        roles: Roles | None = None,
        deps: Deps | None = None,
        memory: BaseStore | None = None,
        budget: Budget | None = None,
        on_event: Callable[[Event], object] | None = None,
        on_approval: OnApproval | None = None,
        expire_after: float | str | timedelta | None = None,
    ) -> None:
        tools, allow = as_tuple("tools", tools), as_tuple("allow", allow)
        self._options = AgentOptions(
            model, tools, prompt, store, allow, max_steps, retries, max_result, context_window, name, on_event,
            on_approval, expire_after, max_tools, roles, deps, memory, budget,
        )  # fmt: skip
        self._runner = Runner(self._options.agent_config())
        super().__init__(self._runner.agent.gate)
        self._watcher = Watcher(on_event)

    def __repr__(self) -> str:
        names = [*without_search(self._gate.tools), *map(repr, self.sources)]
        return f"<Agent {self.name!r} with {', '.join(names) or 'no tools'}>"

    @property
    def tools(self) -> list[AnyTool]:
        """The tools that it has now. Reading this starts its MCP servers."""
        return list(without_search(self._current().tools).values())

    @property
    def sources(self) -> list[ToolSource]:
        """Its MCP servers."""
        return list(sources.each) if (sources := self._gate.sources) else []

    def replace(self, **changes: Any) -> Self:
        """A new agent on the same store, with some of the constructor's arguments changed."""
        tools: tuple[ToolLike, ...] = (*without_search(self._gate.tools).values(), *self.sources)
        options = replace(self._options, store=self._store, tools=tools)
        return type(self)(**vars(options) | changes)

    def as_tool(self, name: str | None = None, *, description: str) -> AnyTool:
        """Return the agent as a tool with one argument, `task`, for another `Agent` or a `Gate`.

        Handing it a task does not ask. Its own questions pause the outer run, and stand in the outer inbox.
        """
        return agent_tool(self._runner.agent, name or self.name, description)

    def compile(self, checkpointer: Checkpointer = None) -> Graph:
        """The plain graph, for Studio or as a subgraph. Its approvals and claims still go to the store."""
        return with_thread_lock(build(self._runner.agent, checkpointer), self._runner.agent)

    def run(
        self,
        message: Message,
        *,
        thread: str | None = None,
        user: str | Unset | None = Unset.UNSET,
        on_approval: OnApproval | None = None,
        tool_choice: str | Mapping[str, Any] | None = None,
        output: TypeForm[Output] = _TEXT,
        context: Any = None,
        **options: Unpack[RunOptions[Deps]],
    ) -> Run[Output]:
        """Work on a message until it is answered, a call needs a person, or the run cannot go on.

        Args:
            thread: Continues that thread, or starts one with that id.
            user: Whom the thread belongs to. Left out, it stays as it is.
            on_approval: Is asked about each approval as it comes up, in place of the agent's own.
            tool_choice: `auto`, `none`, `required`, a tool's name, or OpenAI's object form. A call is forced once.
            output: A type that pydantic can validate. The answer is a value of it, in `Run.output`.
            context: JSON for the tools' `Context`. It is saved with the thread.
            deps: In place of the agent's, until this call returns.
            config: A LangChain config, for callbacks, tags and metadata.
        """
        request = self._new_message(message, thread, user, context, tool_choice, output)
        return self._run(request, self._callback(on_approval), options)

    async def arun(
        self,
        message: Message,
        *,
        thread: str | None = None,
        user: str | Unset | None = Unset.UNSET,
        on_approval: OnApproval | None = None,
        tool_choice: str | Mapping[str, Any] | None = None,
        output: TypeForm[Output] = _TEXT,
        context: Any = None,
        **options: Unpack[RunOptions[Deps]],
    ) -> Run[Output]:
        request = self._new_message(message, thread, user, context, tool_choice, output)
        return await self._arun(request, self._callback(on_approval), options)

    def stream(
        self,
        message: Message,
        *,
        thread: str | None = None,
        user: str | Unset | None = Unset.UNSET,
        on_approval: OnApproval | None = None,
        tool_choice: str | Mapping[str, Any] | None = None,
        output: TypeForm[Output] = _TEXT,
        context: Any = None,
        **options: Unpack[RunOptions[Deps]],
    ) -> Generator[Event | Run[Output], None, None]:
        """As `run`, but yields its events, and last the `Run`."""
        request = self._new_message(message, thread, user, context, tool_choice, output)
        yield from self._stream(request, self._callback(on_approval), options)

    async def astream(
        self,
        message: Message,
        *,
        thread: str | None = None,
        user: str | Unset | None = Unset.UNSET,
        on_approval: OnApproval | None = None,
        tool_choice: str | Mapping[str, Any] | None = None,
        output: TypeForm[Output] = _TEXT,
        context: Any = None,
        **options: Unpack[RunOptions[Deps]],
    ) -> AsyncGenerator[Event | Run[Output], None]:
        request = self._new_message(message, thread, user, context, tool_choice, output)
        async with aclosing(self._astream(request, self._callback(on_approval), options)) as items:
            async for item in items:
                yield item

    def stream_decision(
        self, id: str, decision: Decision | Mapping[str, Any] | bool, **options: Unpack[RunOptions[Deps]]
    ) -> Generator[Event | Run, None, None]:
        """As `decide`, but yields the events that follow, and last the `Run`. It decides when it is first read."""
        return self._stream(Decide(id, decision), self._callback(), options)

    def astream_decision(
        self, id: str, decision: Decision | Mapping[str, Any] | bool, **options: Unpack[RunOptions[Deps]]
    ) -> AsyncGenerator[Event | Run, None]:
        return self._astream(Decide(id, decision), self._callback(), options)

    def stream_resume(self, thread: str, **options: Unpack[RunOptions[Deps]]) -> Generator[Event | Run, None, None]:
        """As `resume`, but yields the events, and last the `Run`."""
        return self._stream(Resume(thread), self._callback(), options)

    def astream_resume(self, thread: str, **options: Unpack[RunOptions[Deps]]) -> AsyncGenerator[Event | Run, None]:
        return self._astream(Resume(thread), self._callback(), options)

    def cancel(self, thread: str, *, user: str | Unset | None = Unset.UNSET) -> Run:
        """Stop a thread's run, in whichever process, and withdraw its questions. A write that has started still ends.

        It does not wait for the run. With `user`, another's thread raises `WrongUser`.
        """
        self._check_user(thread, user)
        return self._runner.cancel(thread)

    async def acancel(self, thread: str, *, user: str | Unset | None = Unset.UNSET) -> Run:
        return await off_loop(partial(self.cancel, thread, user=user))

    def resume(self, thread: str, **options: Unpack[RunOptions[Deps]]) -> Run:
        """Go on after a crash, Ctrl-C, an outage, a limit or an expiry. It approves nothing."""
        return self._run(Resume(thread), self._callback(), options)

    async def aresume(self, thread: str, **options: Unpack[RunOptions[Deps]]) -> Run:
        return await self._arun(Resume(thread), self._callback(), options)

    def get(self, thread: str, *, user: str | Unset | None = Unset.UNSET) -> Run:
        """Return where a thread stands. Nothing runs. With `user`, another's thread raises `WrongUser`."""
        self._check_user(thread, user)
        return self._runner.get(thread)._from(self)

    async def aget(self, thread: str, *, user: str | Unset | None = Unset.UNSET) -> Run:
        return await off_loop(partial(self.get, thread, user=user))

    def usage(self, thread: str, *, user: str | Unset | None = Unset.UNSET) -> Usage:
        """Return what all messages of a thread have used, sub-agents included."""
        self._check_user(thread, user)
        if not self._store.threads.find(as_name("thread", thread)) and self._store.hosted_threads.find(thread):
            raise UsageError(f"Thread {thread} is kept by a server or another checkpointer, which has its usage.")
        return self._runner.get(thread, all_turns=True).usage

    async def ausage(self, thread: str, *, user: str | Unset | None = Unset.UNSET) -> Usage:
        return await off_loop(partial(self.usage, thread, user=user))

    def stalled(self) -> list[str]:
        """List the threads whose process died during a write, or between a yes and its write. Each needs a `resume`."""
        return self._store.stalled(self.name)

    async def astalled(self) -> list[str]:
        return await off_loop(self.stalled)

    def _new_message(
        self,
        message: Message,
        thread: str | None,
        user: str | Unset | None,
        context: Any,
        tool_choice: Any,
        output: Any,
    ) -> NewMessage:
        input = Input(
            messages=as_messages(message), tool_choice=as_context(tool_choice), output_schema=as_output(output)
        )
        if not self._gate.sources:  # otherwise it is checked once the servers have listed their tools
            parse_tool_choice(tool_choice, self._gate.tools)
        if not isinstance(user, Unset):
            input["user"] = None if user is None else as_name("user", user)
        if context is not None:
            input["context"] = as_context(context)
        return NewMessage(secrets.token_hex(6) if thread is None else as_name("thread", thread), input)

    def _callback(self, on_approval: OnApproval | None = None) -> ApprovalCallback:
        return ApprovalCallback(self._store, on_approval or self._options.on_approval)

    def _decide(self, request: Decide, options: RunOptions[Any]) -> Run:
        return self._run(request, self._callback(), options)

    async def _adecide(self, request: Decide, options: RunOptions[Any]) -> Run:
        return await self._arun(request, self._callback(), options)

    def _run(self, request: RunRequest | None, callback: ApprovalCallback, options: RunOptions[Any]) -> Run:
        config = self._begin(request, callback, options)
        while request:
            run = self._runner.run_until_pause(request, config, self._watcher)
            request = _as_request(callback.first_decision(run.pending))
        return run._from(self)

    async def _arun(self, request: RunRequest | None, callback: ApprovalCallback, options: RunOptions[Any]) -> Run:
        config = await self._abegin(request, callback, options)
        while request:
            run = await self._runner.arun_until_pause(request, config, self._watcher)
            request = _as_request(await callback.afirst_decision(run.pending))
        return run._from(self)

    def _stream(
        self, request: RunRequest | None, callback: ApprovalCallback, options: RunOptions[Any]
    ) -> Generator[Event | Run, None, None]:
        config = self._begin(request, callback, options)
        while request:
            run = yield from stream_events(partial(self._runner.run_until_pause, request, config))
            request = _as_request(callback.first_decision(run.pending))
        yield run._from(self)

    async def _astream(
        self, request: RunRequest | None, callback: ApprovalCallback, options: RunOptions[Any]
    ) -> AsyncGenerator[Event | Run, None]:
        config = await self._abegin(request, callback, options)
        while request:
            async with aclosing(astream_events(partial(self._runner.arun_until_pause, request, config))) as items:
                async for item in items:
                    if isinstance(item, Run):
                        run = item
                    else:
                        yield item
            request = _as_request(await callback.afirst_decision(run.pending))
        yield run._from(self)

    def _begin(
        self, request: RunRequest | None, callback: ApprovalCallback, options: RunOptions[Any]
    ) -> RunnableConfig:
        if isinstance(request, Decide):
            callback.skip_open_beside(request.approval)
        return run_config(options)

    async def _abegin(
        self, request: RunRequest | None, callback: ApprovalCallback, options: RunOptions[Any]
    ) -> RunnableConfig:
        begin = partial(self._begin, request, callback, options)
        return await off_loop(begin) if isinstance(request, Decide) and self._options.on_approval else begin()


def _as_request(decided: tuple[Approval, Decision] | None) -> Decide | None:
    return Decide(decided[0].id, decided[1], from_callback=True) if decided else None
