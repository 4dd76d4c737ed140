"""What each provider's documentation, or its reported errors, say that it refuses. Each rule yields its messages."""

import json
import re
from itertools import pairwise

SIGNATURE, ENCRYPTED = "signed-by-the-stand-in", "encrypted-by-the-stand-in"
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def _parts(schema):
    yield schema
    nested = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values(), *schema.get("anyOf", ())]
    for part in [*nested, *([schema["items"]] if "items" in schema else [])]:
        yield from _parts(part)


def _function(function):
    name, schema = function["name"], function["parameters"]
    if not _NAME.fullmatch(name):
        yield f"Invalid name {name}"
    if schema.get("type") != "object" or schema.keys() & {"anyOf", "oneOf", "allOf", "enum", "not"}:
        yield f"Invalid schema for function '{name}': must be an object without conditions at the top level"
    for part in _parts(schema) if function.get("strict") else ():
        if part.keys() & {"allOf", "oneOf", "not", "if", "uniqueItems", "patternProperties", "default"}:
            yield f"Invalid schema for function '{name}': a keyword is not permitted"
        if not part.keys() & {"type", "anyOf", "$ref"} or ("$ref" in part and len(part) > 1):
            yield f"Invalid schema for function '{name}': schema must have a 'type' key"
        if part.get("type") == "object" and (
            part.get("additionalProperties") is not False or set(part.get("required", ())) != set(part["properties"])
        ):
            yield f"Invalid schema for function '{name}': every field is required, and no others"


def _tools(body, functions):
    if len(functions) > 128 or body.get("tools") == []:
        yield "Invalid 'tools': array too long or empty"
    if "tool_choice" in body and not functions:
        yield "'tool_choice' is only allowed when 'tools' are specified"
    for function in functions:
        yield from _function(function)


def chat_completions(body):
    yield from _tools(body, [tool["function"] for tool in body.get("tools", ())])
    open_calls = []
    for message in [*body["messages"], {"role": "end"}]:
        blocks = message["content"] if isinstance(message.get("content"), list) else []
        allowed = ("text", "image_url") if message["role"] == "user" else ("text",)
        yield from (
            f"Invalid value: '{b['type']}' in a {message['role']} message" for b in blocks if b["type"] not in allowed
        )
        if message["role"] == "tool":
            if message["tool_call_id"] not in open_calls:
                yield "messages with role 'tool' must be a response to a preceding message with 'tool_calls'"
            open_calls.remove(message["tool_call_id"])
            continue
        if open_calls:
            yield "An assistant message with 'tool_calls' must be followed by tool messages"
        open_calls = [call["id"] for call in message.get("tool_calls", ())]
        if message["role"] == "assistant" and not open_calls and not message["content"]:
            yield "Assistant message must have either content or tool_calls"
        for call in message.get("tool_calls", ()):
            json.loads(call["function"]["arguments"])


def mistral(body):
    if "stream_options" in body:
        yield "extra_forbidden: body.stream_options: Extra inputs are not permitted"
    roles = [message["role"] for message in body["messages"]]
    for before, role in pairwise(roles):
        if (before, role) in (("tool", "user"), ("tool", "system"), ("assistant", "system")):
            yield f"Unexpected role '{role}' after role '{before}'"
    for call in [call for message in body["messages"] for call in message.get("tool_calls", ())]:
        if not re.fullmatch(r"[A-Za-z0-9]{9}", call["id"]):
            yield f"Tool call id was {call['id']} but must be a-z, A-Z, 0-9, with a length of 9."


def vllm_without_a_parser(body):
    if body.get("tools"):
        yield '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'


def responses(body):
    yield from _tools(body, body.get("tools", []))
    items = body["input"]
    ids = [
        [item["call_id"] for item in items if item.get("type") == kind]
        for kind in ("function_call", "function_call_output")
    ]
    if sorted(ids[0]) != sorted(ids[1]):
        yield "No tool output found for function call"
    for before, item, after in zip([{}, *items], items, [*items[1:], {}], strict=False):
        if item.get("type") == "reasoning" and item.get("encrypted_content") != ENCRYPTED:
            yield "The encrypted content of a reasoning item could not be verified"
        if (
            item.get("type") == "reasoning"
            and after.get("type") != "function_call"
            and after.get("role") != "assistant"
        ):
            yield "Item of type 'reasoning' was provided without its required following item"
        if item.get("id", "").startswith("fc_") and before.get("role") == "user":
            yield "Item of type 'function_call' was provided without its required 'reasoning' item"


def anthropic(body):
    tools = body.get("tools", [])
    if any(tool["input_schema"].keys() & {"anyOf", "oneOf", "allOf"} for tool in tools):
        yield "input_schema does not support oneOf, allOf, or anyOf at the top level"
    strict = [tool["input_schema"] for tool in tools if tool.get("strict")]
    parts = [part for schema in strict for part in _parts(schema)]
    optional = sum(len(part.get("properties", {})) - len(part.get("required", ())) for part in parts)
    if len(strict) > 20 or optional > 24 or sum("anyOf" in part for part in parts) > 16:
        yield "Schema is too complex for compilation"
    for part in parts:
        if part.keys() & {"minimum", "maximum", "minLength", "maxLength", "maxItems", "oneOf", "not"}:
            yield "tools.custom: a property of a strict schema is not supported"
        if part.get("type") == "object" and part.get("additionalProperties") is not False:
            yield "tools.custom: in a strict schema 'additionalProperties' must be false"
    thinks = "thinking" in body or "newest" in body["model"]
    if thinks and body.get("tool_choice", {}).get("type") in ("any", "tool"):
        yield "Thinking may not be enabled when tool_choice forces tool use."
    open_calls = []
    for message in [*body["messages"], {"content": []}]:
        content = message["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        if [block.get("tool_use_id") for block in blocks[: len(open_calls)]] != open_calls:
            yield "tool_use ids were found without tool_result blocks immediately after"
        open_calls = [block["id"] for block in blocks if block["type"] == "tool_use"]
        for block in blocks:
            if block["type"] not in ("text", "image", "tool_use", "tool_result", "thinking"):
                yield f"Input tag '{block['type']}' does not match any of the expected tags"
            if block["type"] == "thinking" and block.get("signature") != SIGNATURE:
                yield "Invalid signature in thinking block"
            if block["type"] == "text" and not block["text"].strip():
                yield "text content blocks must be non-empty"


BY_PATH = {"/v1/chat/completions": chat_completions, "/v1/responses": responses, "/v1/messages": anthropic}
