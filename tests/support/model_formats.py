"""A scripted reply in each provider's format: whole, and as the events of a stream."""

import json


def _prompt_tokens(usage):
    return usage["input_tokens"] + usage["cache_read_tokens"] + usage["cache_write_tokens"]


def chat(number, call, reply):
    tool_calls = [
        {
            "index": index,
            "id": f"call_{number}_{index}",
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(arguments)},
        }
        for index, (name, arguments, _) in enumerate(reply.tools)
    ]
    message = {"role": "assistant", "content": reply.text or None, "tool_calls": tool_calls or None}
    finish = "length" if reply.truncated else "tool_calls" if tool_calls else "stop"
    usage = {
        "prompt_tokens": _prompt_tokens(call.usage),
        "completion_tokens": reply.output_tokens,
        "total_tokens": sum(call.usage.values()),
        "prompt_tokens_details": {"cached_tokens": call.usage["cache_read_tokens"]},
    }
    head = {"id": f"chatcmpl-{number}", "created": 1, "model": call.model}
    choice = {"index": 0, "message": message, "finish_reason": finish}
    chunk = {**head, "object": "chat.completion.chunk"}
    return {**head, "object": "chat.completion", "choices": [choice], "usage": usage}, [
        {**chunk, "choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        {**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
        {**chunk, "choices": [], "usage": usage},
        "[DONE]",
    ]


def responses(number, call, reply):
    text = {"type": "output_text", "text": reply.text, "annotations": []}
    message = {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": [text]}
    items = [message] if reply.text else []
    for index, (name, arguments, namespace) in enumerate(reply.tools):
        item = {"id": f"fc_{number}_{index}", "call_id": f"call_{number}_{index}", "name": name}
        if isinstance(arguments, str):
            item |= {"type": "custom_tool_call", "input": arguments}
        else:
            item |= {"type": "function_call", "arguments": json.dumps(arguments)}
        items.append({**item, "namespace": namespace} if namespace else item)
    items = [{**item, "status": "completed"} for item in items]
    status = "incomplete" if reply.truncated else "completed"
    whole = {
        "id": f"resp_{number}",
        "object": "response",
        "created_at": 1,
        "model": call.model,
        "status": status,
        "output": items,
        "usage": {
            "input_tokens": _prompt_tokens(call.usage),
            "input_tokens_details": {"cached_tokens": call.usage["cache_read_tokens"]},
            "output_tokens": reply.output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": sum(call.usage.values()),
        },
    }
    opening = {**whole, "status": "in_progress", "output": [], "usage": None}
    events = [{"type": "response.created", "response": opening}]
    for index, item in enumerate(items):
        place = {"output_index": index, "item": item}
        events.append({"type": "response.output_item.added", **place})
        if item["type"] == "message":
            delta = {"output_index": index, "content_index": 0, "delta": reply.text}
            events.append({"type": "response.output_text.delta", "item_id": item["id"], **delta})
        events.append({"type": "response.output_item.done", **place})
    return whole, [*events, {"type": f"response.{status}", "response": whole}]


def messages(number, call, reply):
    blocks = [{"type": "text", "text": reply.text}] if reply.text else []
    for index, (name, arguments, _) in enumerate(reply.tools):
        blocks.append(
            {"type": "tool_use", "id": f"toolu_{number}_{index}", "name": name, "input": arguments}
        )
    stop = "max_tokens" if reply.truncated else "tool_use" if reply.tools else "end_turn"
    ending = {"stop_reason": stop, "stop_sequence": None}
    usage = {
        "input_tokens": call.usage["input_tokens"],
        "cache_read_input_tokens": call.usage["cache_read_tokens"],
        "cache_creation_input_tokens": call.usage["cache_write_tokens"],
        "output_tokens": reply.output_tokens,
        **reply.usage,
    }
    head = {"id": f"msg_{number}", "type": "message", "role": "assistant"}
    whole = {**head, "model": call.model, "content": blocks, **ending, "usage": usage}
    opening = {**whole, "content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 1}}
    events = [{"type": "message_start", "message": opening}]
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty = {"input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        events += [
            {"type": "content_block_start", "index": index, "content_block": {**block, **empty}},
            {"type": "content_block_delta", "index": index, "delta": delta},
            {"type": "content_block_stop", "index": index},
        ]
    final = {"type": "message_delta", "delta": ending, "usage": usage}
    return whole, [*events, final, {"type": "message_stop"}]


def gemini(number, call, reply):
    parts = [{"text": reply.text}] if reply.text else []
    for index, (name, arguments, _) in enumerate(reply.tools):
        tool_call = {"id": f"call_{number}_{index}", "name": name, "args": arguments}
        parts.append({"functionCall": tool_call})
    candidate = {
        "index": 0,
        "content": {"role": "model", "parts": parts},
        "finishReason": "MAX_TOKENS" if reply.truncated else "STOP",
    }
    thoughts = reply.output_tokens // 4  # Billed as output, but not among the candidates' tokens.
    whole = {
        "responseId": f"resp_{number}",
        "modelVersion": call.model,
        "candidates": [candidate],
        "usageMetadata": {
            "promptTokenCount": _prompt_tokens(call.usage),
            "cachedContentTokenCount": call.usage["cache_read_tokens"],
            "candidatesTokenCount": reply.output_tokens - thoughts,
            "thoughtsTokenCount": thoughts,
            "totalTokenCount": sum(call.usage.values()),
        },
    }
    return whole, [whole]
