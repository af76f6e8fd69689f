"""One function for each hook event: the chat and the hook's input in, the host's answer out.

No answer ever says `allow`. `BeforeModel` can hold or refuse a call but cannot add to its prompt,
so a call that follows a tool is asked for in `AfterTool`, which can.
"""

from __future__ import annotations

from ....client.spool import new_key
from ...hooks.adapter import Adapter, context, permission_request, session_end
from ...hooks.lane import Superseded
from .formats import LOAD, PROVIDER, SHELL, result_of, without_caption
from .lane import Chat

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ...hooks.session import Json

_MAX_TOOL_CHARS = 200


def before_agent(chat: Chat, event: Json) -> Json:
    """A turn that is still open has failed, or was interrupted."""
    chat.end("cancelled")
    chat.begin()
    chat.entry["is_told"] = False
    return {}


def before_model(chat: Chat, event: Json) -> Json:
    _resume(chat)
    chat.entry.update(tools={}, model=event["llm_request"].get("model"))
    if chat.has_pass:
        chat.withdraw_pass()
        return {}
    decision = chat.before_model(PROVIDER)
    if decision.verdict == "go" and decision.text:
        chat.turn.state["notes"].append(decision.text)  # For the next hook that can pass it on.
    if decision.verdict != "stop":
        return {}
    chat.entry["is_told"] = True
    reply = {"content": {"role": "model", "parts": [decision.marker]}, "finishReason": "STOP"}
    shown = {"hookEventName": "BeforeModel", "llm_response": {"candidates": [reply]}}
    return {"decision": "deny", "reason": decision.marker, "hookSpecificOutput": shown}


def before_tool(chat: Chat, event: Json) -> Json:
    _resume(chat)
    tool, given = str(event["tool_name"]), event.get("tool_input") or {}
    skill = str(given["name"]) if tool == LOAD else None
    decision = chat.before_tool(tool, _key_start(tool) + new_key(), load=skill)
    if decision.verdict != "go":
        return {"decision": "deny", "reason": decision.text}
    if tool == SHELL and not given.get("is_background"):
        chat.turn.before_shell(str(given.get("command")))
    return {}


def notification(chat: Chat, event: Json) -> Json:
    is_request = event.get("notification_type") == "ToolPermission"
    return permission_request(chat, event) if is_request else {}


def after_tool(chat: Chat, event: Json) -> Json:
    """A call has no id, so it is taken to be the oldest of its tool."""
    _resume(chat)
    tool, response = str(event["tool_name"]), event.get("tool_response") or {}
    key = next((key for key in chat.entry["tools"] if key.startswith(_key_start(tool))), None)
    duration_ms = chat.take_tool_ms(key)
    if tool != LOAD:
        result, has_failed = result_of(tool, response.get("llmContent"))
        call = tool, without_caption(event.get("tool_input")), result
        has_failed = has_failed or bool(response.get("error"))
        chat.turn.after_tool(*call, failed=has_failed, duration_ms=duration_ms)
    if chat.entry["tools"]:
        return {}
    chat.turn.after_shell()
    if chat.has_pass:
        return {}
    decision = chat.before_model(PROVIDER)
    if decision.verdict != "stop":
        chat.give_pass()
    return context(event, decision.text)


def after_agent(chat: Chat, event: Json) -> Json:
    if not chat.is_open:
        return {}
    chat.await_usage()
    if offer := chat.offer_deferred(PROVIDER):
        chat.give_pass()
        return {"decision": "deny", "reason": offer}
    decision = chat.turn.poll()
    chat.end("ok")
    is_news = decision.verdict == "stop" and not chat.entry.get("is_told")
    return {"systemMessage": decision.marker} if is_news else {}


HANDLERS = {
    "BeforeAgent": before_agent,
    "BeforeModel": before_model,
    "BeforeTool": before_tool,
    "Notification": notification,
    "AfterTool": after_tool,
    "AfterAgent": after_agent,
    "SessionEnd": session_end,
}


class GeminiCli(Adapter):
    host = "gemini-cli"
    lane = Chat
    handlers = HANDLERS
    prompt_event = "BeforeAgent"


def _resume(chat: Chat) -> None:
    """The model is at work, so the turn is open, whatever was known before."""
    if not chat.has_begun:
        chat.begin()
    elif not chat.is_open:
        chat.turn.poll()
    chat.collect()
    if not chat.is_open:
        raise Superseded


def _key_start(tool: str) -> str:
    return f"{tool[:_MAX_TOOL_CHARS]} "
