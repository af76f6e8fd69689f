"""Reads and rewrites requests and responses in each of Hermes' API modes.

Requests are never changed in place, since Hermes keeps the messages as its history.
"""

import json
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from ....tokens import estimate_tokens

Request = dict[str, Any]

CHAT, MESSAGES, RESPONSES = "chat_completions", "anthropic_messages", "codex_responses"
MODES = (CHAT, MESSAGES, RESPONSES)
SKILL_DONE = "skill_done"
WRAP_UP_MAX_TOKENS = 4096
# An image travels as a long string, and costs about this much whatever its length.
IMAGE_TOKENS = 1500


def texts(request: Request) -> Iterator[tuple[str, str]]:
    """Each piece of text with its role: `system`, `user`, `assistant` or `tool`."""
    for key in ("system", "instructions"):
        if request.get(key):
            yield "system", text_of(request[key])
    for message in request.get(history_key(request)) or ():
        role, content = message.get("role"), message.get("content")
        if message.get("type") == "function_call_output":
            yield "tool", text_of(message.get("output"))
            continue
        blocks = content if isinstance(content, list) else []
        results = [block for block in blocks if _field(block, "type") == "tool_result"]
        yield from (("tool", text_of(block.get("content"))) for block in results)
        yield "system" if role == "developer" else role or "assistant", text_of(content)


def tool_names(request: Request) -> list[str]:
    return [tool.get("function", tool).get("name") for tool in request.get("tools") or ()]


def context_tokens(request: Request) -> int:
    """About how long the whole prompt is."""
    parts = ("system", "instructions", "tools", history_key(request))
    return _size([request.get(part) for part in parts])


def with_skill_done(request: Request, mode: str) -> Request:
    """The request with one more tool, in the form of its mode."""
    purpose = "Finish with the skill that you loaded last, so that a deferred one can load."
    tool, schema = (
        {"name": SKILL_DONE, "description": purpose},
        {"type": "object", "properties": {}},
    )
    forms = {
        CHAT: {"type": "function", "function": {**tool, "parameters": schema}},
        MESSAGES: {**tool, "input_schema": schema},
        RESPONSES: {"type": "function", **tool, "strict": False, "parameters": schema},
    }
    return {**request, "tools": [*request["tools"], forms[mode]]}


def with_note(request: Request, note: str) -> Request:
    key = history_key(request)
    history = list(request.get(key) or ())
    last = history[-1] if history else {}
    content = last.get("content")
    # Some providers insist that roles alternate, or that the model speaks after a tool.
    if last.get("role") in ("user", "tool") and isinstance(content, str):
        history[-1] = {**last, "content": f"{content}\n\n{note}"}
    elif last.get("role") == "user" and key == "messages" and isinstance(content, list):
        history[-1] = {**last, "content": [*content, {"type": "text", "text": note}]}
    else:
        history.append({"role": "user", "content": note})
    return {**request, key: history}


def for_wrap_up(request: Request, mode: str, prompt: str) -> Request:
    """The tools stay listed, because the history refers to them and the cache includes them."""
    request = with_note(request, prompt)
    if request.get("tools"):
        request["tool_choice"] = {"type": "none"} if mode == MESSAGES else "none"
    # A cap below the budget for thinking is an error, as is a key that the provider does not know.
    if "thinking" not in request:
        for key in ("max_tokens", "max_completion_tokens", "max_output_tokens"):
            if request.get(key):
                request[key] = min(request[key], WRAP_UP_MAX_TOKENS)
    return request


def response_text(response: Any) -> str:
    if choices := _field(response, "choices"):
        return text_of(_field(_field(choices[0], "message"), "content"))
    if output := _field(response, "output"):
        messages = [item for item in output if _field(item, "type") == "message"]
        return "".join(text_of(_field(item, "content")) for item in messages)
    return text_of(_field(response, "content"))


def calls_tool(response: Any, name: str) -> bool:
    choices = _field(response, "choices")
    calls = _field(_field(choices[0], "message"), "tool_calls") if choices else None
    parts = calls or _field(response, "output") or _field(response, "content") or ()
    return any(_field(_field(part, "function") or part, "name") == name for part in parts)


def served_model(response: Any) -> str | None:
    model = _field(response, "model")
    return model if isinstance(model, str) else None


def final_response(mode: str, model: str, text: str, usage: Any = None) -> Any:
    """A reply without tool calls, which ends the turn."""
    shared = {"model": model, "usage": usage}
    if mode == MESSAGES:
        block = SimpleNamespace(type="text", text=text)
        return SimpleNamespace(role="assistant", content=[block], stop_reason="end_turn", **shared)
    if mode == RESPONSES:
        part = SimpleNamespace(type="output_text", text=text)
        item = SimpleNamespace(type="message", role="assistant", status="completed", content=[part])
        return SimpleNamespace(status="completed", output=[item], output_text=text, **shared)
    message = SimpleNamespace(role="assistant", content=text, tool_calls=None)
    choice = SimpleNamespace(index=0, message=message, finish_reason="stop")
    return SimpleNamespace(choices=[choice], **shared)


def usage_of(response: Any) -> dict[str, Any] | None:
    """The provider's usage object, as JSON. Some send one that holds only zeros."""
    usage = _plain(_field(response, "usage"))
    is_given = isinstance(usage, dict) and any(isinstance(n, int) and n for n in usage.values())
    return usage if is_given else None


def output_tokens(response: Any) -> int:
    """A guess, for a provider that reports no usage."""
    parts = ("choices", "output", "content")
    return _size([_plain(_field(response, part)) for part in parts])


def history_key(request: Request) -> str:
    return "input" if "input" in request else "messages"


def _field(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, dict) else getattr(value, name, None)


def text_of(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(filter(None, (text_of(_field(part, "text")) for part in content)))
    return content if isinstance(content, str) else ""


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        value = value.model_dump()
    elif isinstance(value, SimpleNamespace):
        value = vars(value)
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value if isinstance(value, str | int | float | None) else None


def _size(parts: list[Any]) -> int:
    """A flat walk, since it crosses every tool's schema before each call."""
    tokens = 0
    for part in parts:  # The list grows as it is walked.
        if isinstance(part, str):
            tokens += estimate_tokens(part)
        elif isinstance(part, dict):
            if "image" in str(part.get("type", "")):
                tokens += IMAGE_TOKENS
            else:
                tokens += len(part)
                parts += part.values()
        elif isinstance(part, list):
            parts += part
    return tokens


def tool_error(message: str) -> str:
    return json.dumps({"success": False, "error": message}, ensure_ascii=False)
