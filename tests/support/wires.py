"""A reply in OpenAI's Responses form and in Anthropic's: as one object, or as the events of a stream."""

import json

from support.refusals import ENCRYPTED, binds_thinking, signature


def pieces(text):
    return [text[start : start + 5] for start in range(0, len(text), 5)]


def responses(body, text, calls, stop, number):
    output = [{"type": "reasoning", "id": f"rs_{number}", "summary": [], "encrypted_content": ENCRYPTED}]
    if text:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        output.append({"type": "message", "id": f"msg_{number}", "role": "assistant", "content": content})
    if stop.reason == "refusal":
        content = [{"type": "refusal", "refusal": stop.explanation}]
        output.append({"type": "message", "id": f"msg_{number}_r", "role": "assistant", "content": content})
    for index, call in enumerate(calls):
        ids = {"id": f"fc_{number}_{index}", "call_id": f"call_{number}_{index}"}
        output.append({"type": "function_call", "name": call.name, "arguments": call.arguments, **ids})
    usage = {"input_tokens": 10, "output_tokens": 3, "total_tokens": 13}
    usage |= {"input_tokens_details": {"cached_tokens": 4}, "output_tokens_details": {"reasoning_tokens": 1}}
    head = {"id": f"resp_{number}", "object": "response", "created_at": 0, "model": body["model"], "tools": []}
    cut = {"length": "max_output_tokens", "refusal": None}.get(stop.reason, stop.reason)
    whole = head | {"output": output, "usage": usage, "status": "incomplete" if cut else "completed"}
    whole["incomplete_details"] = {"reason": cut} if cut else None
    if not body.get("stream"):
        return whole
    events = [{"type": "response.created", "response": head | {"output": [], "status": "in_progress"}}]
    for index, item in enumerate(output):
        at = {"output_index": index, "item_id": item["id"]}
        empty = {"message": {"content": []}, "function_call": {"arguments": ""}}.get(
            item["type"], {"encrypted_content": None}
        )
        events.append({"type": "response.output_item.added", "item": item | empty, **at})
        if item["type"] == "message" and (refusal := item["content"][0].get("refusal")):
            events.append({"type": "response.refusal.done", "refusal": refusal, "content_index": 0, **at})
        elif item["type"] == "message":
            events += [
                {"type": "response.output_text.delta", "delta": p, "content_index": 0, **at} for p in pieces(text)
            ]
            events.append({"type": "response.output_text.done", "text": text, "content_index": 0, **at})
        for piece in pieces(item.get("arguments", "")):
            events.append({"type": "response.function_call_arguments.delta", "delta": piece, **at})
        events.append({"type": "response.output_item.done", "item": item, **at})
    return [*events, {"type": f"response.{whole['status']}", "response": whole}]


def anthropic(body, text, calls, stop, number):
    thought = {"type": "thinking", "thinking": "Hm.", "signature": signature(body, len(body["messages"]))}
    content = [thought] if "thinking" in body or binds_thinking(body) else []
    content += [{"type": "text", "text": text}] if text else []
    content += [
        {"type": "tool_use", "id": f"toolu_{index}", "name": call.name, "input": call.arguments}
        for index, call in enumerate(calls)
    ]
    end = {
        "stop_reason": {"length": "max_tokens", None: "tool_use" if calls else "end_turn"}.get(stop.reason, stop.reason)
    }
    if stop.reason == "refusal":
        end["stop_details"] = {"type": "refusal", "category": "cyber", "explanation": stop.explanation}
    head = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": body["model"]}
    usage = {"input_tokens": 6, "cache_read_input_tokens": 4, "output_tokens": 3}
    if not body.get("stream"):
        content = [block | {"input": json.loads(block["input"])} if "input" in block else block for block in content]
        return head | {"content": content, **end, "usage": usage}
    events = [{"type": "message_start", "message": head | {"content": [], "usage": usage | {"output_tokens": 0}}}]
    for index, block in enumerate(content):
        deltas = [{"type": "text_delta", "text": piece} for piece in pieces(block.get("text", ""))]
        deltas += [{"type": "input_json_delta", "partial_json": piece} for piece in pieces(block.get("input", ""))]
        deltas += [{"type": f"{key}_delta", key: block[key]} for key in ("thinking", "signature") if key in block]
        empty = {key: {} if key == "input" else "" for key in block.keys() & {"text", "input", "thinking", "signature"}}
        events.append({"type": "content_block_start", "index": index, "content_block": block | empty})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    return [
        *events,
        {"type": "message_delta", "delta": end, "usage": usage},
        {"type": "message_stop"},
    ]
