"""An MCP server over stdio in the protocol of 2025, without the SDK, so that it starts at once and can misbehave.

It serves the folder that it is given: `plan.json` says what it does, and `log` gets each start and call.
"""

import json
import os
import signal
import subprocess
import sys
import time

folder = sys.argv[1]


def note(*entry):
    with open(f"{folder}/log", "a") as log:  # noqa: PTH123 (pathlib is slow to import)
        log.write(json.dumps(entry) + "\n")


def plan():
    with open(f"{folder}/plan.json") as file:  # noqa: PTH123
        return json.load(file)


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def answer(method, params):
    now = plan()
    if method == "initialize":
        about = {"name": "test", "version": now.get("version", "1")}
        tools = {"listChanged": True}
        return {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": tools}, "serverInfo": about}}
    if method == "tools/list":
        start, size = int(params.get("cursor", 0)), now.get("page", 10_000)
        more = {"nextCursor": str(start + size)} if start + size < len(now["tools"]) else {}
        return {"result": {"tools": now["tools"][start : start + size], **more}}
    if method != "tools/call":
        sys.exit(f"unknown method {method}")  # as early versions of the SDK did
    note("call", params["name"], params.get("arguments"))
    action = now.get("actions", {}).get(params["name"], {})
    if action == "die":
        sys.exit("out of memory")
    if action == "hang":
        time.sleep(600)
    if action == "environment":
        action = {"text": json.dumps({"cwd": os.getcwd(), **os.environ})}  # noqa: PTH109
    if "result" in action or "error" in action:
        return action
    return {"result": {"content": [{"type": "text", "text": action.get("text", f"{params['name']} ran")}]}}


signal.signal(signal.SIGINT, lambda *_: send(method="notifications/tools/list_changed"))
note("start", os.getpid())
print(plan().get("stderr", ""), file=sys.stderr, flush=True)
print("Listening on stdio", flush=True)
if plan().get("start") == "fail":
    sys.exit(1)
if plan().get("start") == "hang":
    time.sleep(600)
if stubborn := plan().get("stubborn"):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    note("child", subprocess.Popen(["sleep", "600"]).pid)
for line in sys.stdin:
    if "id" in (request := json.loads(line)):
        send(id=request["id"], **answer(request["method"], request.get("params") or {}))
if stubborn:
    time.sleep(600)
