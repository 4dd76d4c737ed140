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
from handrail.base.admission import admitted
from handrail.base.background import off_loop
from handrail.base.errors import UsageError
from handrail.gate.answers import Decision
from handrail.gate.callback import ApprovalCallback, OnApproval
from handrail.gate.execution import calling_context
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

    Creating an agent contacts no server, loads no model and opens no store.

    Args:
        model: A name such as `ollama:qwen3`, or a LangChain chat model. The default comes from the settings.
        tools: Functions, LangChain tools, or servers from `mcp`.
        prompt: The system prompt, as text or as a function of the `Context`. An empty one sends none.
        store: The path of a SQLite file that is Handrail's alone, `:memory:`, or a PostgreSQL URL.
        allow: The writes that run unasked, as tool names or `Permission`s.
        max_steps: The most model requests for one message.
        retries: How often the model may try again after replies in which every call failed.
        max_result: How many characters of a tool's result reach the model.
        max_tools: The most tools in one request. The model can search for the rest. None sends all.
        context_window: The model's context length in tokens, in place of what its provider reports.
        name: Keeps this agent's approvals, threads and permissions apart from others in the same store.
        roles: A mapping from each role to its people's names, or a function from a name to its roles.
        deps: Any object, which tools get as `Context.deps`. It is never stored.
        memory: A LangGraph store, which tools get from `ToolRuntime`, `InjectedStore` or `get_store()`.
        budget: The `Budget` for one message.
        on_event: A sync function that gets the events of runs that are not streamed, possibly on another thread.
        on_approval: A function that is called with each new `Approval`, and may decide it.
        expire_after: How long an approval stays valid: seconds, a timedelta, or text such as "2h".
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
        """The tools that the agent has now. Reading this starts its MCP servers."""
        return list(without_search(self._current().tools).values())

    @property
    def sources(self) -> list[ToolSource]:
        """The agent's MCP servers."""
        return list(sources.each) if (sources := self._gate.sources) else []

    def replace(self, **changes: Any) -> Self:
        """Return a new agent on the same store, with some arguments changed."""
        tools: tuple[ToolLike, ...] = (*without_search(self._gate.tools).values(), *self.sources)
        options = replace(self._options, store=self._store, tools=tools)
        return type(self)(**vars(options) | changes)

    def as_tool(self, name: str | None = None, *, description: str) -> AnyTool:
        """Return the agent as a tool with one argument, `task`, for another `Agent` or a `Gate`.

        Calling the tool needs no approval. The agent's own approvals pause the outer run.
        """
        return agent_tool(self._runner.agent, name or self.name, description)

    def compile(self, checkpointer: Checkpointer = None) -> Graph:
        """Return the LangGraph graph, for a server or as a subgraph. Approvals still go to the store."""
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
            message: Text, or a list of LangChain messages that ends with the user's.
            thread: The id of the thread to continue or start.
            user: The thread's owner. It is saved, and the thread then refuses any other `user`, None included.
            on_approval: Replaces the agent's own for this call.
            tool_choice: `auto`, `none`, `required`, a tool's name, or OpenAI's object form. It forces only one call.
            output: The type of `Run.output`. It may be any type that pydantic can validate.
            context: JSON data for `Context.context`. It is saved with the thread.
            deps: Replaces the agent's own for this call.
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
    ) -> Generator[Event | Run[Output]]:
        """Like `run`, but yield events, and last the `Run`."""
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
    ) -> AsyncGenerator[Event | Run[Output]]:
        request = self._new_message(message, thread, user, context, tool_choice, output)
        async with aclosing(self._astream(request, self._callback(on_approval), options)) as items:
            async for item in items:
                yield item

    def stream_decision(
        self, id: str, decision: Decision | Mapping[str, Any] | bool, **options: Unpack[RunOptions[Deps]]
    ) -> Generator[Event | Run]:
        """Like `decide`, but yield events, and last the `Run`.

        Nothing is decided until the stream is read.
        """
        return self._stream(Decide(id, decision), self._callback(), options)

    def astream_decision(
        self, id: str, decision: Decision | Mapping[str, Any] | bool, **options: Unpack[RunOptions[Deps]]
    ) -> AsyncGenerator[Event | Run]:
        return self._astream(Decide(id, decision), self._callback(), options)

    def stream_resume(self, thread: str, **options: Unpack[RunOptions[Deps]]) -> Generator[Event | Run]:
        """Like `resume`, but yield events, and last the `Run`."""
        return self._stream(Resume(thread), self._callback(), options)

    def astream_resume(self, thread: str, **options: Unpack[RunOptions[Deps]]) -> AsyncGenerator[Event | Run]:
        return self._astream(Resume(thread), self._callback(), options)

    def cancel(self, thread: str, *, user: str | Unset | None = Unset.UNSET) -> Run:
        """Stop a thread's run from any process, and withdraw its approvals. A write that has started still finishes.

        It returns at once, and the run notices within about half a second. A sync `run` on the main thread first waits
        for the model's reply. A thread that a server keeps is cancelled on that server.
        With `user`, another user's thread raises `WrongUser`.
        """
        self._check_user(thread, user)
        return self._runner.cancel(thread)

    async def acancel(self, thread: str, *, user: str | Unset | None = Unset.UNSET) -> Run:
        return await off_loop(partial(self.cancel, thread, user=user))

    def resume(self, thread: str, **options: Unpack[RunOptions[Deps]]) -> Run:
        """Continue after a crash, Ctrl-C, an outage, a limit or an expiry. This approves nothing.

        After a limit, the run gets fresh `max_steps`, `retries` and `budget`.
        """
        return self._run(Resume(thread), self._callback(), options)

    async def aresume(self, thread: str, **options: Unpack[RunOptions[Deps]]) -> Run:
        return await self._arun(Resume(thread), self._callback(), options)

    def get(self, thread: str, *, user: str | Unset | None = Unset.UNSET) -> Run:
        """Return a thread's `Run` without running anything.

        With `user`, another user's thread raises `WrongUser`.
        """
        self._check_user(thread, user)
        return self._runner.get(thread)._from(self)

    async def aget(self, thread: str, *, user: str | Unset | None = Unset.UNSET) -> Run:
        return await off_loop(partial(self.get, thread, user=user))

    def usage(self, thread: str, *, user: str | Unset | None = Unset.UNSET) -> Usage:
        """Return the `Usage` of a whole thread."""
        self._check_user(thread, user)
        if not self._store.threads.find(as_name("thread", thread)) and self._store.hosted_threads.find(thread):
            raise UsageError(f"Thread {thread} is kept by a server or another checkpointer, which has its usage.")
        return self._runner.get(thread, all_turns=True).usage

    async def ausage(self, thread: str, *, user: str | Unset | None = Unset.UNSET) -> Usage:
        return await off_loop(partial(self.usage, thread, user=user))

    def stalled(self) -> list[str]:
        """List the threads whose process died after an approval or during a write. Each needs a `resume`."""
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
    ) -> Generator[Event | Run]:
        config = self._begin(request, callback, options)
        while request:
            run = yield from stream_events(partial(self._runner.run_until_pause, request, config))
            request = _as_request(callback.first_decision(run.pending))
        yield run._from(self)

    async def _astream(
        self, request: RunRequest | None, callback: ApprovalCallback, options: RunOptions[Any]
    ) -> AsyncGenerator[Event | Run]:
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
        if not isinstance(request, Decide) and calling_context.get() is None:  # either is part of a run under way
            await admitted()
        begin = partial(self._begin, request, callback, options)
        return await off_loop(begin) if isinstance(request, Decide) and self._options.on_approval else begin()


def _as_request(decided: tuple[Approval, Decision] | None) -> Decide | None:
    return Decide(decided[0].id, decided[1], from_callback=True) if decided else None
