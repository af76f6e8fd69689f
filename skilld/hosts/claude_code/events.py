"""One function per hook event: its input in, the host's answer out.

No answer ever says `allow`, which would skip the user's own permission check.
"""

from __future__ import annotations

import os

from ...client.codec import dumps
from ...client.shell_calls import forget_old
from ...client.spool import timestamp
from ..core.estimates import fingerprint
from . import subagents
from .lane import MAIN, SIDE_CALLS, Lane, Superseded, close_all
from .session import KEEP_SECONDS
from .transcript import MAX_NAME_CHARS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ..core.decision import Decision
    from .session import Session

    Json = dict[str, Any]

DELEGATING_TOOLS = ("Agent", "Task", "Skill")


def session_start(session: Session, event: Json) -> Json:
    main = Lane(session)
    if event.get("source") == "compact":
        main.entry["carried"] = None
        Lane(session, SIDE_CALLS).collect(settled=True)
    elif not main.is_open:
        main.skip_to_end()
        Lane(session, SIDE_CALLS).skip_to_end()
    return {}


def prompt_submit(session: Session, event: Json) -> Json:
    """Also fires for a message typed while the turn runs, which asks for no decision."""
    lane = Lane(session)
    if not _begin_turn(lane, event):
        return {}
    if str(event.get("prompt")).startswith("/"):
        # A forked skill makes no call on this thread, so none is asked for.
        decision = lane.decide(lambda turn: turn.poll())
        lane.expect_call(permitted=False)
    else:
        decision = _before_model(lane)
    if decision.action != "go":
        return _block_prompt(lane, decision)
    return _context(event, lane.turn.take_notes())


def prompt_expansion(session: Session, event: Json) -> Json:
    """Comes before UserPromptSubmit for a forked skill, and after it for any other."""
    if event.get("expansion_type") != "slash_command":
        return {}
    lane = Lane(session)
    _begin_turn(lane, event)
    lane.turn.paste(_skill_name(event["command_name"]), 0)
    lane.entry.update(typed=True, delegating=True)
    decision = lane.decide(lambda turn: turn.poll())
    if decision.action != "go":
        return _block_prompt(lane, decision)
    lane.expect_call(permitted=False)
    return _context(event, lane.turn.take_notes())


def before_tool(session: Session, event: Json) -> Json:
    lane, tool = _working_lane(session, event), str(event["tool_name"])[:MAX_NAME_CHARS]
    lane.entry["typed"] = False
    decision = _permit_tool(lane, tool)
    if decision.action != "stop" and tool == "Skill":
        decision = _load(lane, event)
    if decision.action in ("stop", "refuse"):
        denial = {"permissionDecision": "deny", "permissionDecisionReason": _refusal(decision)}
        return _specific(event, denial)
    if tool in DELEGATING_TOOLS:
        lane.entry["delegating"] = True
    given = event.get("tool_input") or {}
    if tool == "Bash" and not given.get("run_in_background"):
        lane.turn.before_shell(str(given.get("command")))
    return {}


def permission_request(session: Session, event: Json) -> Json:
    lane = Lane(session, _agent(event))
    if lane.is_open:
        lane.turn.renew(approval=True)
    return {}


def after_delegation(session: Session, event: Json) -> Json:
    lane, response = Lane(session, _agent(event)), event.get("tool_response")
    if not lane.is_open or not isinstance(response, dict):
        return {}
    skill = lane.entry["loading"].pop(event.get("tool_use_id"), None)
    if child := response.get("agentId"):
        if response.get("isAsync") or response.get("background"):
            subagents.send_to_background(lane, str(child), is_fork=skill is not None)
        elif child in session.data["lanes"]:
            Lane(session, child).close("ok")
    if response.get("status") == "forked":
        _end_skill(lane, skill, "ok")
    return {}


def after_step(session: Session, event: Json) -> Json:
    """Every tool of a reply has returned, and the host is about to call the model again."""
    lane = _working_lane(session, event, step_is_over=True)
    entry = lane.entry
    lane.turn.after_shell()
    lane.close_attached("cancelled")
    for skill in reversed(entry["loading"].values()):
        _end_skill(lane, skill, "cancelled")  # The user's own rules refused it.
    uncounted = entry["uncounted"]
    entry.update(delegating=False, loading={}, uncounted=[])
    for tool in uncounted:
        _permit_tool(lane, tool)
    for call in event.get("tool_calls") or []:
        lane.turn.after_tool(_fingerprint(call))
    decision = _before_model(lane)
    if decision.action == "stop":
        lane.close("ok")
        return _halt(decision)
    if decision.action == "wrap_up":
        return _context(event, decision.wrap_up_prompt)
    return _context(event, lane.turn.take_notes())


def subagent_start(session: Session, event: Json) -> Json:
    lane = Lane(session, _agent(event))
    if lane.is_open:
        lane.decide(lambda turn: turn.poll())
    lane.entry["awaiting"] = timestamp()
    return {}


def subagent_stop(session: Session, event: Json) -> Json:
    if _agent(event) not in session.data["lanes"]:
        Lane(session, SIDE_CALLS).collect(settled=True)  # Compaction ends as a subagent would.
        return {}
    return stop(session, event)


def stop(session: Session, event: Json) -> Json:
    lane = _working_lane(session, event, step_is_over=True)
    if offer := _offer_deferred(lane):
        return {"decision": "block", "reason": offer}
    stopped = lane.turn.stop
    lane.close("ok")
    if lane.agent != MAIN:
        return {}
    if "background_tasks" in event:
        subagents.close_missing(lane, event["background_tasks"])
    subagents.forget_ended(session)
    # Or another hook could send a stopped turn back to work.
    return _halt(stopped) if stopped else {}


def stop_failure(session: Session, event: Json) -> Json:
    Lane(session, _agent(event)).close("error")
    return {}


def session_end(session: Session, event: Json) -> Json:
    close_all(session, "cancelled")
    subagents.forget_ended(session)
    session.is_over = not (Lane(session).entry.get("carried") or session.data["unended"])
    forget_old(os.path.dirname(session.path), KEEP_SECONDS)
    return {}


HANDLERS: dict[str, Callable[[Session, Json], Json]] = {
    "SessionStart": session_start,
    "UserPromptSubmit": prompt_submit,
    "UserPromptExpansion": prompt_expansion,
    "PreToolUse": before_tool,
    "PermissionRequest": permission_request,
    "PostToolUse": after_delegation,
    "PostToolBatch": after_step,
    "SubagentStart": subagent_start,
    "SubagentStop": subagent_stop,
    "Stop": stop,
    "StopFailure": stop_failure,
    "SessionEnd": session_end,
}


def _agent(event: Json) -> str:
    return str(event.get("agent_id") or MAIN)


def _begin_turn(lane: Lane, event: Json) -> bool:
    """Whether the prompt opens a turn. One that is still open was interrupted."""
    subagents.adopt_started(lane.session)
    lane.collect()
    if lane.is_open and event.get("prompt_id") and lane.entry.get("prompt") == event["prompt_id"]:
        return False
    lane.close("cancelled")
    lane.open()
    lane.entry["prompt"] = event.get("prompt_id")
    return True


def _working_lane(session: Session, event: Json, step_is_over: bool = False) -> Lane:
    """The lane of an agent whose model has just answered, with that call charged if it can be."""
    lane = Lane(session, _agent(event))
    if not lane.is_open and lane.agent != MAIN:
        subagents.adopt(lane)
    elif not lane.is_open:
        # Another hook sent the model back to work, or the hooks were added during the turn.
        lane.open()
        lane.entry["prompt"] = event.get("prompt_id")
        lane.turn.model_called_unasked()
    # A subagent's first rows name its preloaded skills, whose locks it needs before any tool.
    if step_is_over or (lane.agent != MAIN and not lane.entry["cursor"]["offset"]):
        lane.await_usage()
    else:
        lane.collect()
    if not lane.is_open:
        raise Superseded
    return lane


def _before_model(lane: Lane) -> Decision:
    entry = lane.entry
    model, context_tokens = entry.get("model"), entry.get("context_tokens")
    decision = lane.decide(lambda turn: turn.before_model(model, None, context_tokens))
    if decision.action != "stop":
        lane.expect_call(permitted=True)
    return decision


def _permit_tool(lane: Lane, tool: str) -> Decision:
    """The host runs a message's tools side by side, so none of them waits for a subagent."""
    decision = lane.decide(lambda turn: turn.before_tool(tool), despite="calling")
    if decision.action == "wait":
        lane.entry["uncounted"].append(tool)
    return decision


def _load(lane: Lane, event: Json) -> Decision:
    skill, before = _skill_name(event["tool_input"]["skill"]), len(lane.turn.skills)
    decision = lane.decide(lambda turn: turn.load(skill))
    if len(skills := lane.turn.skills) > before:
        lane.entry["loading"][str(event.get("tool_use_id"))] = skills[-1]
    return decision


def _end_skill(lane: Lane, skill: str | None, outcome: str) -> None:
    if lane.turn.skills[-1:] == [skill]:
        lane.turn.end_skill(outcome)


def _offer_deferred(lane: Lane) -> str:
    """The active skill ends with the reply, so that is when what it held up is offered, once."""
    turn = lane.turn
    if lane.entry["offered"] or turn.stop or not (turn.state["deferred"] and turn.skills):
        return ""
    lane.entry["offered"] = True
    lane.entry["carried"] = turn.skills[-1]
    while turn.end_skill():
        pass
    return lane.turn.take_notes() if _before_model(lane).action == "go" else ""


def _skill_name(name: object) -> str:
    return str(name).strip().removeprefix("/")[:MAX_NAME_CHARS]


def _fingerprint(call: Json) -> str:
    """A call's `description` is a caption, which a model rewords as it repeats itself."""
    given = call.get("tool_input")
    if isinstance(given, dict):
        given = sorted(item for item in given.items() if item[0] != "description")
    return fingerprint(dumps([call.get("tool_name"), given, call.get("tool_response")]).decode())


def _refusal(decision: Decision) -> str:
    if decision.reason == "deferred" and decision.action == "refuse":
        return f"{decision.refusal} Do not ask for it again until it is offered."
    return decision.refusal


def _block_prompt(lane: Lane, decision: Decision) -> Json:
    lane.close("cancelled")
    return {"decision": "block", "reason": decision.marker}


def _halt(decision: Decision) -> Json:
    return {"continue": False, "stopReason": decision.marker}


def _context(event: Json, text: str) -> Json:
    return _specific(event, {"additionalContext": text}) if text else {}


def _specific(event: Json, fields: Json) -> Json:
    return {"hookSpecificOutput": {"hookEventName": event["hook_event_name"], **fields}}
