"""One function for each hook event: its agent and its input in, the host's answer out.

No answer ever says `allow`, which would skip the user's own permission check.
"""

from __future__ import annotations

import os
import time

from ....client.spool import new_key, timestamp
from ...hooks import standard_error
from ...hooks.adapter import Adapter, context, denial, permission_request, specific
from ...hooks.lane import MAIN, Superseded
from ...hooks.transcript import read_object
from . import released, subagents, totals
from .lane import SIDE_CALLS, Agent, provider

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ....client.decision import Decision
    from ...hooks.session import Json, Session

ATTENDED_VARIABLE = "CLAUDE_CODE_SESSION_ATTENDED"
DELEGATING_TOOLS = ("Agent", "Task", "Skill")
# PostToolBatch has no flag for a failure, and a hook that has one would be a third process a step.
FAILURES = ("Exit code ", "<tool_use_error>", "Error", "File does not exist", "MCP error")
# The host is idle for a moment between a turn and the prompt that was queued behind it.
MIN_IDLE_MS = 1000


def session_start(main: Agent, event: Json) -> Json:
    if event.get("source") == "compact":
        main.entry["carried"] = None
        _collect_side_calls(main.session)
    elif not main.is_open:
        main.skip_to_end()
        Agent(main.session, SIDE_CALLS).skip_to_end()
        totals.start(main.session, event.get("source"))
    return {}


def prompt_submit(main: Agent, event: Json) -> Json:
    """Also fires for a message typed while the turn runs, which asks for no decision."""
    if not _begin_turn(main, event):
        return {}
    # The first call of a typed skill is asked for once the skill is known.
    is_typed = str(event.get("prompt")).startswith("/")
    return _open(main, event, main.await_start() if is_typed else _before_model(main))


def prompt_expansion(main: Agent, event: Json) -> Json:
    """Comes first only for a skill that forks, and then this thread makes no call."""
    if event.get("expansion_type") != "slash_command":
        return {}
    is_first = _begin_turn(main, event)
    main.turn.paste(_skill_name(event["command_name"]))
    key = event.get("prompt_id")
    return _open(main, event, main.await_start() if is_first else _before_model(main, key))


def before_tool(lane: Agent, event: Json) -> Json:
    _resume(lane, event)
    tool, given = str(event["tool_name"]), event.get("tool_input") or {}
    skill = _skill_name(given["skill"]) if tool == "Skill" else None
    before = lane.turn.skills
    decision = lane.before_tool(tool, event.get("tool_use_id"), load=skill)
    if decision.verdict != "go":
        return denial(event, decision.text)
    if skill and (active := lane.turn.skills[-1:]) and active[0] not in before:
        lane.entry.setdefault("loading", {})[str(event.get("tool_use_id"))] = active[0]
    if tool == "Bash" and not given.get("run_in_background"):
        lane.turn.before_shell(str(given.get("command")))
    return {}


def after_delegation(lane: Agent, event: Json) -> Json:
    response = event.get("tool_response")
    if not lane.is_open or not isinstance(response, dict):
        return {}
    skill = lane.entry.get("loading", {}).pop(event.get("tool_use_id"), None)
    has_forked = response.get("status") == "forked"
    if agent := response.get("agentId"):
        if response.get("isAsync") or response.get("background"):
            subagents.place(Agent(lane.session, agent), lane, True, has_forked)
        elif agent in lane.session.data["lanes"]:
            Agent(lane.session, agent).end("ok")
    if has_forked:
        lane.turn.poll()  # A skill that was stopped has ended with its fork.
        if lane.turn.skills[-1:] == [skill]:
            lane.turn.skill_done()
    return {}


def after_step(lane: Agent, event: Json) -> Json:
    """Every tool of a reply has returned, and the host is about to call the model again."""
    _resume(lane, event)
    lane.turn.after_shell()
    lane.end_awaited("cancelled")
    lane.catch_up()
    if not lane.is_open:
        return {}
    for skill in reversed(lane.entry.pop("loading", {}).values()):
        if lane.turn.skills[-1:] == [skill]:
            lane.turn.skill_done("cancelled")  # The user's own rules refused it.
    for call in event.get("tool_calls") or []:
        _report_result(lane, call)
    lane.entry["tools"] = {}
    decision = _before_model(lane)
    return _halt(lane, decision) if decision.verdict == "stop" else context(event, decision.text)


def subagent_start(lane: Agent, event: Json) -> Json:
    """Also fires when one that has ended is given more work, which is a new turn."""
    if lane.has_begun and not lane.is_open:
        del lane.entry["turn"]
    return {}


def stop(lane: Agent, event: Json) -> Json:
    """The model has ended its reply. Another hook may yet send it back, so the turn stays open."""
    if lane.agent != MAIN and not lane.has_begun and not os.path.exists(lane.path):
        del lane.session.data["lanes"][lane.agent]
        _collect_side_calls(lane.session)  # Compaction ends as a subagent would.
        return {}
    _resume(lane, event)
    lane.end_awaited("cancelled")
    lane.await_usage()
    if not lane.is_open:
        return {}
    if lane.agent == MAIN and "background_tasks" in event:
        subagents.end_missing(lane, event["background_tasks"])
    if offer := lane.offer_deferred(provider(lane.entry.get("model"))):
        return {"decision": "block", "reason": offer}
    decision = lane.turn.poll()
    if decision.verdict == "go" and event.get("stop_hook_active") and lane.turn.is_out_of_calls:
        # A hook that has sent the turn back may do so again, and that call could not be refused.
        decision = _before_model(lane)
    if decision.verdict == "wrap_up":
        return {"decision": "block", "reason": decision.text}
    if decision.verdict == "stop":
        return _halt(lane, decision)
    if lane.agent == MAIN:
        lane.entry["answered"] = timestamp()
        _collect_side_calls(lane.session)
    else:
        lane.end("ok")
    return {}


def message_display(lane: Agent, event: Json) -> Json:
    """A headless run's result is its last reply as displayed, and nothing else tells of a stop."""
    if not (lane.agent == MAIN and lane.is_open and event.get("final")):
        return {}
    lane.collect()  # This reply's own usage is written only after the hook.
    if lane.is_open and (decision := lane.turn.poll()).verdict == "stop":
        return specific(event, displayContent=f"{event['delta']}\n\n{decision.marker}".lstrip())
    return {}


def stop_failure(lane: Agent, event: Json) -> Json:
    lane.end("error")
    return {}


def session_end(main: Agent, event: Json) -> Json:
    main.end_all()
    for call in totals.missing(main.session):
        Agent(main.session, SIDE_CALLS).charge_call({**call, "key": new_key(), "at": timestamp()})
    _collect_side_calls(main.session)
    main.close_session()
    return {}


HANDLERS = {
    "SessionStart": session_start,
    "UserPromptSubmit": prompt_submit,
    "UserPromptExpansion": prompt_expansion,
    "PreToolUse": before_tool,
    "PermissionRequest": permission_request,
    "PostToolUse": after_delegation,
    "PostToolBatch": after_step,
    "SubagentStart": subagent_start,
    "SubagentStop": stop,
    "Stop": stop,
    "StopFailure": stop_failure,
    "SessionEnd": session_end,
    "MessageDisplay": message_display,
}


class ClaudeCode(Adapter):
    host = "claude-code"
    lane = Agent
    handlers = HANDLERS
    unseen_events = ("SessionEnd", "StopFailure", "SubagentStart", "MessageDisplay")

    def workdir(self, event: Json) -> str:
        return os.environ.get("CLAUDE_PROJECT_DIR") or super().workdir(event)

    def prepare(self, session: Session) -> None:
        released.take_over(session)
        if SIDE_CALLS not in session.data["lanes"]:
            Agent(session, SIDE_CALLS).skip_to_end()

    def look(self, session: Session) -> bool:
        subagents.adopt_started(session)
        if (main := Agent(session)).is_open and _is_abandoned(main):
            main.end("cancelled")
        return released.take_over(session)


def _begin_turn(main: Agent, event: Json) -> bool:
    """Whether the prompt begins a turn. One that is still open has answered, or was interrupted."""
    subagents.adopt_started(main.session)
    main.collect()
    is_at_work = main.is_open and "answered" not in main.entry
    if is_at_work and event.get("prompt_id") and main.entry.get("prompt") == event["prompt_id"]:
        return False
    main.end("cancelled")
    main.forget_ended_subagents()
    main.begin()
    main.entry.update(prompt=event.get("prompt_id"), loading={})
    return True


def _resume(lane: Agent, event: Json) -> None:
    """The agent's model has just answered, so its turn is open, whatever was known before."""
    prompt = event.get("prompt_id")
    lane.entry.pop("answered", None)
    if lane.agent != MAIN and not lane.has_begun:
        subagents.adopt(lane)
    elif lane.agent == MAIN and not lane.is_open and lane.entry.get("prompt", "") != prompt:
        lane.begin()  # The hooks were added during the turn.
        lane.entry["prompt"] = prompt
    elif not lane.is_open:
        lane.turn.poll()
    # A subagent's first rows name its preloaded skills, whose locks it needs before any tool.
    if lane.agent != MAIN and not lane.entry["cursor"]["offset"]:
        lane.await_usage()
    else:
        lane.collect()
    if not lane.is_open:
        raise Superseded


def _before_model(lane: Agent, key: str | None = None) -> Decision:
    return lane.before_model(provider(lane.entry.get("model")), key)


def _open(main: Agent, event: Json, decision: Decision) -> Json:
    if decision.verdict == "go":
        return context(event, decision.text)
    main.refuse()
    return {"decision": "block", "reason": decision.marker}


def _report_result(lane: Agent, call: Json) -> None:
    tool, given, result = (
        str(call.get("tool_name")),
        call.get("tool_input"),
        call.get("tool_response"),
    )
    key = call.get("tool_use_id")
    duration_ms = lane.take_tool_ms(key)
    if isinstance(given, dict):
        # A caption, which a model rewords as it repeats itself.
        given = {name: value for name, value in given.items() if name != "description"}
    if tool != "Skill":
        failed = isinstance(result, str) and result.startswith(FAILURES)
        lane.turn.after_tool(tool, given, result, failed=failed, duration_ms=duration_ms, key=key)


def _halt(lane: Agent, decision: Decision) -> Json:
    """This also keeps another hook from sending a stopped turn back to work."""
    lane.end("ok")
    answer = {"continue": False, "stopReason": decision.marker}
    if lane.agent == MAIN and os.environ.get(ATTENDED_VARIABLE) != "1":
        # The host gives a run that ends after a tool an empty result, whatever a hook says.
        answer["systemMessage"] = decision.marker
        standard_error.print_for(lane.session.data["pid"], decision.marker)
    return answer


def _collect_side_calls(session: Session) -> None:
    side = Agent(session, SIDE_CALLS)
    side.collect(is_settled=True)
    side.entry.pop("turn", None)


def _is_abandoned(main: Agent) -> bool:
    """A prompt that is taken back before any reply leaves no trace in the transcript."""
    session = main.session
    host = read_object(f"{os.path.dirname(session.folder)}/sessions/{session.data['pid']}.json")
    since_ms = host.get("statusUpdatedAt")
    if host.get("status") != "idle" or not isinstance(since_ms, int):
        return False
    is_since_prompt: bool = timestamp(since_ms) > main.entry["begun"]
    return is_since_prompt and since_ms < time.time() * 1000 - MIN_IDLE_MS


def _skill_name(name: object) -> str:
    return str(name).strip().removeprefix("/")
