"""One function for each hook event: its thread and its input in, Codex's answer out.

No answer says `allow`. None to a tool says `continue` either, which would cancel its denial.
"""

from __future__ import annotations

import os

from ....client.turn_state import fitted
from ...hooks import standard_error
from ...hooks.adapter import Adapter, context, denial, permission_request, session_end
from ...hooks.lane import MAIN, Superseded
from ...hooks.skill_reads import skill_reads
from .lane import Thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ....client.decision import Decision
    from ...hooks.session import Json, Session


def prompt_submit(lane: Thread, event: Json) -> Json:
    """Also fires for a message that joins a running turn, which asks for no decision."""
    lane.collect()
    is_new = not lane.is_open or lane.entry.get("prompt") != event.get("turn_id")
    if is_new:
        lane.start(event)
    if "$" in (prompt := str(event.get("prompt"))):
        from .mentions import mentioned

        for skill, tokens in mentioned(prompt, lane.path).items():
            lane.paste(skill, tokens)
    if not is_new and (lane.agent == MAIN or not lane.turn.stop):
        return {}
    decision = lane.turn.stop or lane.before_model(lane.provider)
    if decision.verdict == "go":
        return context(event, decision.text)
    lane.refuse()
    return _told(lane, decision, {"decision": "block", "reason": decision.marker})


def subagent_start(lane: Thread, event: Json) -> Json:
    """It can hold the first call, but not refuse it. Not every subagent has a prompt to refuse."""
    lane.start(event)
    return context(event, lane.before_model(lane.provider).text)


def before_tool(lane: Thread, event: Json) -> Json:
    _resume(lane, event)
    tool, key = str(event["tool_name"]), event.get("tool_use_id")
    command = str(event["tool_input"].get("command")) if tool == "Bash" else ""
    paths = skill_reads(command)
    decision = lane.before_tool(tool, key, load_path=paths[0] if paths else None)
    for path in paths[1:]:
        if decision.verdict == "go":
            decision = lane.before_load(path)
    if decision.verdict != "go":
        lane.take_tool_ms(key)
        return denial(event, decision.text)
    if paths and lane.turn.skills:
        lane.entry["loads"].append(fitted(key))
    if command:
        lane.turn.before_shell(command)
    lane.entry["is_waiting"] = tool.endswith("wait_agent")
    return {}


def after_tool(lane: Thread, event: Json) -> Json:
    """No hook marks a model call, so the next is asked for once the last one's usage is in."""
    _resume(lane, event)
    entry, key = lane.entry, fitted(event.get("tool_use_id"))
    duration_ms = lane.take_tool_ms(key)
    if key in entry["loads"]:
        entry["loads"].remove(key)
    else:
        call = str(event["tool_name"]), event.get("tool_input"), event.get("tool_response")
        lane.turn.after_tool(*call, failed=key in entry["failed"], duration_ms=duration_ms, key=key)
    if entry["tools"]:
        return {}
    lane.turn.after_shell()
    entry["is_waiting"] = False
    for child in lane.children():
        child.turn.restate(detached=True)
    if entry["asked"] and os.path.exists(lane.path):
        return {}  # A script is calling several tools in one step.
    return context(event, lane.before_model(lane.provider).text)


def stop(lane: Thread, event: Json) -> Json:
    _resume(lane, event)
    if lane.entry["asked"]:
        lane.await_usage()
    if not lane.is_open:
        return {}
    if offer := lane.offer_deferred(lane.provider):
        return {"decision": "block", "reason": offer}
    decision = lane.turn.poll()
    lane.end("ok")
    if decision.verdict != "stop":
        return {}
    # This also keeps another hook from sending a stopped turn back to work.
    return _told(lane, decision, {"continue": False, "stopReason": decision.marker})


HANDLERS = {
    "UserPromptSubmit": prompt_submit,
    "SubagentStart": subagent_start,
    "PreToolUse": before_tool,
    "PermissionRequest": permission_request,
    "PostToolUse": after_tool,
    "SubagentStop": stop,
    "Stop": stop,
    "SessionEnd": session_end,
}


class Codex(Adapter):
    host = "codex"
    lane = Thread
    handlers = HANDLERS

    def show(self, session: Session, answer: Json, text: str) -> None:
        super().show(session, answer, text)
        _print_if_headless(session, text)


def _resume(lane: Thread, event: Json) -> None:
    """The thread's model has just answered, so its turn is open, whatever was known before."""
    if lane.entry.get("prompt", "") != event.get("turn_id"):
        # No prompt began it. One that Codex began by itself does not escape the last one's stop.
        if lane.agent == MAIN and lane.has_begun and lane.turn.stop:
            lane.entry["prompt"] = event.get("turn_id")
        else:
            lane.start(event)
    if not lane.is_open:
        lane.turn.poll()
    lane.collect()
    if not lane.is_open:
        raise Superseded


def _told(lane: Thread, decision: Decision, answer: Json) -> Json:
    _print_if_headless(lane.session, decision.marker)
    return answer


def _print_if_headless(session: Session, text: str) -> None:
    if Thread(session).entry.get("is_headless"):
        standard_error.print_for(session.data["pid"], text)
