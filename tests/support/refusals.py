"""What each provider's documentation, or its reported errors, say that it refuses. Each rule yields its messages."""

import hashlib
import json
import re
from itertools import pairwise

SIGNATURE, ENCRYPTED = "signed-by-the-stand-in", "encrypted-by-the-stand-in"
THOUGHT_SIGNATURE = {"google": {"thought_signature": SIGNATURE}}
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
    if re.match(r"gpt-(5\.6|6)", body["model"]) and body.get("tools") and body.get("reasoning_effort") != "none":
        yield (
            f"Function tools with reasoning_effort are not supported for {body['model']} in /v1/chat/completions. "
            "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
        )
    open_calls = []
    for message in [*body["messages"], {"role": "end"}]:
        blocks = message["content"] if isinstance(message.get("content"), list) else []
        if not all(isinstance(block, dict) for block in blocks):
            yield "Invalid type for a part of 'content': expected an object"
        allowed = ("text", "image_url") if message["role"] == "user" else ("text",)
        allowed += ("thinking",) if body["model"].startswith("magistral") else ()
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


def gemini(body):
    """In the current turn, the first call of each reply must carry its signature."""
    messages = body["messages"]
    turn = max(index for index, message in enumerate(messages) if message["role"] == "user")
    for message in messages[turn:]:
        if message.get("tool_calls") and message["tool_calls"][0].get("extra_content") != THOUGHT_SIGNATURE:
            yield "Function call is missing a thought_signature in functionCall parts."


def deepseek(body):
    """With tools on offer, every reply must have the field, even one without calls."""
    replies = [message for message in body["messages"] if message["role"] == "assistant"]
    if body.get("tools") and any("reasoning_content" not in message for message in replies):
        yield "The `reasoning_content` in the thinking mode must be passed back to the API."


def only_standard_fields(body):
    """As Groq does."""
    for index, message in enumerate(body["messages"]):
        for name in message.keys() - {"role", "content", "name", "tool_calls", "tool_call_id"}:
            yield f"'messages.{index}' : property '{name}' is unsupported"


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


def binds_thinking(body):
    """Claude 5.5 and later think unasked, and bind each thinking block to all that came before it."""
    return bool(re.search(r"newest|-5-5", body["model"]))


def signature(body, position):
    """The signature of a thinking block in the message at this position. It also names the block before it."""
    if not binds_thinking(body):
        return SIGNATURE

    def bound(blocks):
        blocks = [{"type": "text", "text": blocks}] if isinstance(blocks, str) else blocks
        return [block | {"cache_control": None} for block in blocks if block.get("type") != "thinking"]

    messages = [[message["role"], bound(message["content"])] for message in body["messages"][:position]]
    prefix = json.dumps([bound(body.get("system", [])), bound(body.get("tools", [])), messages], sort_keys=True)
    before = [block["signature"].split(":")[1] for _, block in thinking_blocks(body, position)]
    return f"{SIGNATURE}:{hashlib.sha256(prefix.encode()).hexdigest()}:{before[-1] if before else ''}"


def thinking_blocks(body, end=None):
    return [
        (position, block)
        for position, message in enumerate(body["messages"][:end])
        for block in message["content"]
        if isinstance(block, dict) and block["type"] == "thinking"
    ]


def anthropic(body):
    for position, block in thinking_blocks(body):
        # Blocks may be removed from the front, so the first need not follow the one that it names.
        if not block.get("signature", "").startswith(signature(body, position)):
            yield (
                f"messages.{position}.content.0: Invalid `signature` in `thinking` block. The block is bound to a "
                "different conversation. Remove the block, or set `thinking.block_binding.prefix_mismatch_behavior` "
                'to "drop_block".'
            )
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
    thinks = "thinking" in body or binds_thinking(body)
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
            if block["type"] == "text" and not block["text"].strip():
                yield "text content blocks must be non-empty"


BY_PATH = {"/v1/chat/completions": chat_completions, "/v1/responses": responses, "/v1/messages": anthropic}
