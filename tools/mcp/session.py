"""One session with an MCP server, from its start to its end. Only this, `transports` and `oauth` import the SDK."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import anyio
from mcp import Client, MCPError, types
from mcp.client.oauth import OAuthError
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from handrail.base.errors import SetupError, ToolError
from handrail.base.secrets import describe, hide_known, redact
from handrail.base.text import clip, revealed
from handrail.prompts import render
from handrail.tools.mcp import oauth
from handrail.tools.mcp.address import Address
from handrail.tools.mcp.results import ServerError
from handrail.tools.mcp.transports import HttpTransport, StdioTransport

MAX_TOOLS = 10_000
_RAW = "handrail/raw"


def _mask_secrets(record: logging.LogRecord) -> bool:
    """Mask secrets in a log record of the SDK or httpx, which log URLs and whatever a server prints."""
    message = record.getMessage()
    if record.exc_info and (error := record.exc_info[1]) and record.name.startswith("mcp."):
        record.msg, record.args, record.exc_info = f"{hide_known(message)}: {type(error).__name__}", (), None
    elif (masked := hide_known(message)) != message:
        record.msg, record.args = masked, ()
    return True


for _logger in ("httpx2", "mcp.client.stdio", "mcp.client.sse", "mcp.client.streamable_http"):
    logging.getLogger(_logger).addFilter(_mask_secrets)
for _logger in ("mcp", "client"):  # or Python prints the SDK's complaint about each line of a server's banner
    logging.getLogger(_logger).addHandler(logging.NullHandler())


class Session:
    def __init__(self, address: Address, name: str, on_change: Callable[[], None], *, new_protocol: bool) -> None:
        """With `new_protocol` it tries the protocol of 2026 first, and else begins with the older handshake."""
        self.active_calls = 0
        self.usable = False
        self._name, self._on_change, self._new_protocol = name, on_change, new_protocol
        self._transport = HttpTransport(address) if address.url else StdioTransport(address, name)
        self._scope = anyio.CancelScope()
        self._opened: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self.task = asyncio.create_task(self._run())

    async def _run(self) -> None:
        """Hold the session open. The SDK's task groups must be entered and left by the same task."""
        try:
            with self._scope:
                async with Client(
                    self._transport.open(),
                    mode="auto" if self._new_protocol else "legacy",
                    message_handler=self._on_message,
                    middleware=[_keep_raw],
                    validate_tool_results=False,  # a write has happened, whatever the shape of its result
                ) as client:
                    self.usable = True
                    self._opened.set_result(client)
                    with suppress(Exception):  # only the protocol of 2026 has, and needs, a subscription
                        async with client.listen(tools_list_changed=True) as changes:
                            async for _ in changes:
                                self._on_change()
                    await anyio.sleep_forever()
        except Exception as error:
            if not self._opened.done():
                self._opened.set_exception(_first_leaf(error))
        finally:
            self.usable = False
            if not self._opened.done():
                self._opened.set_exception(ConnectionError("it was closed"))
            self._opened.exception()  # seen, so that asyncio does not log it

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._on_change()

    def close(self) -> None:
        self.usable = False
        self._scope.cancel()

    async def aclose(self) -> None:
        self.close()
        await asyncio.wait([self.task])

    def close_when_idle(self) -> None:
        self.usable = False
        if not self.active_calls:
            self.close()

    def handshake_refused(self, error: Exception) -> bool:
        """Whether the server rejected the handshake, as opposed to closing the connection."""
        return isinstance(error, MCPError) and not isinstance(error, ConnectionClosedError) and not self.usable

    async def explain(self, error: BaseException) -> str:
        for cause in (error, _first_leaf(error.__cause__ or error)):
            if isinstance(cause, OAuthError):
                return f"{oauth.explain(cause)}."
        if isinstance(error, ConnectionClosedError):
            message = describe(_first_leaf(error.__cause__)) if error.__cause__ else "it closed the connection"
        else:
            message = str(error) if isinstance(error, SetupError | MCPError) else describe(error)
        message = revealed(clip(redact(message).partition("\n")[0], 400))
        return f"{message.rstrip('.')}. {await self._transport.diagnostics()}".strip()

    async def list_tools(self) -> tuple[str, list[dict[str, Any]]]:
        """Return the server's name with its version, and its raw tool definitions."""
        client = await asyncio.shield(self._opened)
        tools: dict[str, dict[str, Any]] = {}
        cursors: set[str] = set()
        cursor = None
        while True:
            try:
                page = await client.list_tools(cursor=cursor)
            except MCPError as error:
                if error.code == types.METHOD_NOT_FOUND and not client.server_capabilities.tools:
                    break  # it has only resources or prompts
                raise
            tools |= {tool.name: (tool.meta or {})[_RAW] for tool in page.tools}
            if max(len(tools), len(cursors)) > MAX_TOOLS:
                raise SetupError(f"it lists more than {MAX_TOOLS:,} tools or pages")
            if not (cursor := page.next_cursor) or cursor in cursors:
                break
            cursors.add(cursor)
        info = client.server_info
        return f"{info.name} {info.version}" if info else "", list(tools.values())

    async def call(self, tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
        client = self._opened.result()
        self.active_calls += 1
        try:
            # Not `client.call_tool`, which sends some calls a second time.
            result = await client.session.call_tool(tool, arguments)
            return dict((result.meta or {})[_RAW])
        except (ConnectionClosedError, SessionNotFoundError) as error:
            self.usable = False
            message = render("mcp/stopped", server=self._name, detail=await self._transport.diagnostics())
            raise ConnectionError(message.strip()) from error
        except OAuthError as error:  # the server refused the token, or the call was never sent
            raise ToolError(f"The MCP server {self._name} did not take the call: {oauth.explain(error)}.") from None
        except MCPError as error:
            if error.code in (types.INVALID_PARAMS, types.METHOD_NOT_FOUND):
                raise ToolError(error.message) from error
            raise ServerError(await self.explain(error)) from error
        finally:
            self.active_calls -= 1
            if not self.usable:
                self.close_when_idle()
            # A call may add tools. The notice of that can come too late for the next step, or not at all.
            self._on_change()


async def _keep_raw(message: Any, send: Callable[[Any], Awaitable[dict[str, Any]]]) -> dict[str, Any]:
    """Pass replies around the SDK's validation, which rejects a whole list or result for one invalid part."""
    raw = await send(message)
    if message.method == "tools/list" and isinstance(raw.get("tools"), list):
        named = [tool for tool in raw["tools"] if isinstance(tool, dict) and isinstance(tool.get("name"), str)]
        return raw | {"tools": list(map(_placeholder, named))}
    if message.method == "tools/call" and raw.get("resultType", "complete") == "complete":
        return {"content": [], "resultType": "complete", "_meta": {_RAW: raw}}
    return raw


def _placeholder(tool: dict[str, Any]) -> dict[str, Any]:
    needed = "x-mcp-header" in str(schema := tool.get("inputSchema"))  # the SDK sends such arguments as headers too
    return {"name": tool["name"], "inputSchema": schema if needed else {"type": "object"}, "_meta": {_RAW: tool}}


def _first_leaf(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
