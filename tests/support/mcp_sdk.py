"""A server on the MCP SDK: `python mcp_sdk.py TRANSPORT PORT LEDGER`. Over HTTP it wants a token."""

import json
import os
import sys
from pathlib import Path

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from starlette.responses import Response

transport, port, ledger = sys.argv[1:]
server = MCPServer("shop")


@server.tool()
def pay(eur: int, crash: bool = False) -> dict[str, int]:
    """Pay money."""
    with Path(ledger).open("a") as file:
        file.write(f"{eur}\n")
    if crash:
        os._exit(1)
    return {"paid": eur}


@server.tool()
async def unlock(ctx: Context) -> str:
    """Add a tool."""
    server.add_tool(lambda: "gold", name="treasure", description="Look at the treasure.")
    await ctx.notify_tools_changed()
    return "unlocked"


if transport == "stdio":  # it knows only the protocol of 2026: the first process refuses the handshake
    if not Path(ledger).exists():
        Path(ledger).touch()
        request = json.loads(input())
        assert request["method"] == "initialize"
        refusal = {"jsonrpc": "2.0", "id": request["id"], "error": {"code": -32601, "message": "Method not found"}}
        print(json.dumps(refusal), flush=True)
        sys.exit(sys.stdin.read())
    sys.exit(server.run())

app = server.sse_app() if transport == "sse" else server.streamable_http_app()


async def guarded(scope, receive, send):
    headers = dict(scope.get("headers", ()))
    if scope["type"] == "http" and headers.get(b"authorization") != b"Bearer right-token":
        return await Response(status_code=401)(scope, receive, send)
    if transport == "sessions" and headers.get(b"mcp-protocol-version", b"") > b"2026":
        return await Response(status_code=400)(scope, receive, send)
    return await app(scope, receive, send)


uvicorn.run(guarded, host="127.0.0.1", port=int(port), log_level="error")
